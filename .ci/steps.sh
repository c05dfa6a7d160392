# shellcheck shell=bash
# What .ci/run and .ci/run-slow share.
export OMP_NUM_THREADS=1 PIP_ROOT_USER_ACTION=ignore

# A failed step does not stop the later ones, so that one run reports everything.
summary=() status=0
step() {
  local name=$1 started=$SECONDS result=ok
  shift
  printf '\n=== %s\n' "$name"
  "$@" || { result=FAILED; status=1; }
  summary+=("$(printf '%-6s %4d s  %s' "$result" $((SECONDS - started)) "$name")")
}

finish() {
  printf '\n=== Summary\n'
  printf '%s\n' "${summary[@]}"
  exit "$status"
}

install_chromium() {
  command -v chromium && return
  apt-get update --quiet=2 &&
    DEBIAN_FRONTEND=noninteractive apt-get install --quiet=2 --no-install-recommends chromium
}
