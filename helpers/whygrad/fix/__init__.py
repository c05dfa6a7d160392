"""Turn an `Edit` into new source text. Only `patches` can be imported without libcst."""
