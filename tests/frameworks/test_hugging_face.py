"""Transformers' models and Trainer, Accelerate, and PEFT's LoRA."""

import json
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from whygrad import check_gradients

hf = pytest.importorskip("transformers")
accelerate = pytest.importorskip("accelerate")
peft = pytest.importorskip("peft")

STEPS = 8  # Enough for every rule that waits before it speaks.
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
WORDS = {"vocab_size": 32, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}


def gpt2():
    return hf.GPT2LMHeadModel(hf.GPT2Config(n_embd=16, n_layer=2, n_head=2, **WORDS))


def llama():
    return hf.LlamaForCausalLM(hf.LlamaConfig(intermediate_size=32, **SIZES, **WORDS))


def bert_config():
    return hf.BertConfig(intermediate_size=32, **SIZES, **WORDS)


def bert():
    return hf.BertForSequenceClassification(bert_config())


def vit():
    config = hf.ViTConfig(image_size=8, patch_size=4, intermediate_size=32, **SIZES)
    return hf.ViTForImageClassification(config)


def t5():
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2}
    return hf.T5ForConditionalGeneration(hf.T5Config(decoder_start_token_id=0, **sizes, **WORDS))


def mixtral():
    experts = {"num_local_experts": 4, "num_key_value_heads": 2, "output_router_logits": True}
    config = hf.MixtralConfig(intermediate_size=32, **experts, **SIZES, **WORDS)
    return hf.MixtralForCausalLM(config)


def examples(architecture):
    def example(index):
        if architecture is vit:
            return {"pixel_values": torch.randn(3, 8, 8), "labels": index % 2}
        ids, mask = torch.randint(3, 32, (6,)), (torch.arange(6) < 4 + index % 3).long()
        labels = index % 2 if architecture is bert else ids
        return {"input_ids": ids, "attention_mask": mask, "labels": labels}

    return [example(index) for index in range(16)]


def arguments(**options):
    defaults = {
        "max_steps": STEPS,
        "per_device_train_batch_size": 2,
        "learning_rate": 1e-2,
        "save_strategy": "no",
        "report_to": "none",
        "use_cpu": True,
        "disable_tqdm": True,
    }
    return hf.TrainingArguments("output", **defaults | options)


def fit(model, architecture, trainer_class=hf.Trainer, **options):
    data = examples(architecture)
    trainer = trainer_class(model, arguments(**options), train_dataset=data, eval_dataset=data[:2])
    trainer.train()
    return model


def checkpointing(reentrant):
    return {
        "activation_checkpointing": True,
        "activation_checkpointing_kwargs": {"use_reentrant": reentrant},
    }


@pytest.fixture(autouse=True)
def fresh_accelerator(monkeypatch):
    """Accelerate keeps its precision in a singleton, and Trainer in the environment."""
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "no")
    yield
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    accelerate.state.GradientState._reset_state()


# The first step of a warm-up has a learning rate of zero, and so changes nothing.
EVERYTHING = {
    "gradient_accumulation_steps": 2,
    "max_grad_norm": 0.1,
    "warmup_steps": 3,
    "bf16": True,
    **checkpointing(reentrant=False),
}
RECIPES = {
    "reentrant": checkpointing(reentrant=True),
    "uneven accumulation": {"gradient_accumulation_steps": 3},
    "evaluation and saving": {
        "eval_strategy": "steps",
        "save_strategy": "steps",
        "eval_steps": 4,
        "save_steps": 4,
        "logging_steps": 1,
        "load_best_model_at_end": True,
    },
    "adafactor": {"optim": "adafactor"},
    "unfused": {"optim": "adamw_torch", "max_grad_norm": 0.0},
    "noisy embeddings": {"neftune_noise_alpha": 5.0, "label_smoothing_factor": 0.1},
}


@pytest.mark.parametrize("options", [{}, EVERYTHING], ids=["defaults", "everything"])
@pytest.mark.parametrize("architecture", [gpt2, llama, bert, vit, t5, mixtral])
def test_trainer_on_each_architecture(findings_of, architecture, options):
    assert findings_of(lambda: fit(architecture(), architecture, **options)) == []


@pytest.mark.parametrize("recipe", RECIPES)
def test_trainer_with_each_recipe(findings_of, recipe):
    assert findings_of(lambda: fit(gpt2(), gpt2, **RECIPES[recipe])) == []


def test_trainer_resumed(findings_of):
    def program():
        fit(gpt2(), gpt2, max_steps=2, save_strategy="steps", save_steps=2)
        trainer = hf.Trainer(gpt2(), arguments(), train_dataset=examples(gpt2))
        trainer.train(resume_from_checkpoint="output/checkpoint-2")
        return trainer.model

    assert findings_of(program) == []


def test_trainer_with_a_frozen_backbone(findings_of):
    def program():
        model = bert()
        model.bert.requires_grad_(False)
        return fit(model, bert)

    assert findings_of(program) == []


def test_trainer_with_a_teacher(findings_of):
    def program():
        student, teacher = gpt2(), gpt2().eval()

        class Distiller(hf.Trainer):
            def compute_loss(self, model, inputs, **unused):
                output = model(**inputs)
                with torch.no_grad():
                    target = teacher(**inputs).logits.softmax(-1)
                gap = F.kl_div(output.logits.log_softmax(-1), target, reduction="batchmean")
                return output.loss + gap

        return fit(student, gpt2, Distiller)

    assert findings_of(program) == []


class Classifier(nn.Module):
    """A head of the user's own on BERT. It leaves BERT's pooler unused, as such heads often do."""

    def __init__(self):
        super().__init__()
        self.encoder, self.head = hf.BertModel(bert_config()), nn.Linear(16, 2)

    def features(self, input_ids, attention_mask):
        return self.encoder(input_ids, attention_mask).last_hidden_state[:, 0]

    def forward(self, input_ids, attention_mask, labels):
        features = self.features(input_ids, attention_mask)
        return {"loss": F.cross_entropy(self.head(features), labels)}


def test_trainer_with_a_head_of_the_users(findings_of):
    def program():
        model = Classifier()
        return fit(model, bert)

    assert findings_of(program) == []


def test_trainer_detached_features(traced):
    class Detached(Classifier):
        def features(self, *inputs):
            return super().features(*inputs).detach()

    def program():
        model = Detached()
        return fit(model, bert, gradient_accumulation_steps=2, warmup_steps=3, bf16=True)

    traced(program, "no-gradient", ".detach()", "model.encoder.embeddings.word_embeddings.weight")


def test_trainer_overwritten_activation(traced):
    class Overwriting(Classifier):
        def features(self, *inputs):
            gate = super().features(*inputs).sigmoid()
            gate *= 2
            return gate

    def program():
        model = Overwriting()
        return fit(model, bert)

    traced(program, "modified-in-place", "gate *= 2", "gate", raises="inplace operation")


def test_adapter_switched_off_before_a_checkpoint_recomputes(traced):
    def program():
        base = llama()
        model = with_lora(base).train()
        base.activation_checkpointing_enable({"use_reentrant": False})
        loss = model(**next(iter(batches(llama)))).loss
        with model.disable_adapter():
            loss.backward()

    traced(program, "checkpoint-mismatch", "loss = model(", raises="torch.utils.checkpoint")


def test_hessian_through_fused_attention(traced):
    def program():
        model = llama()
        loss = model(**next(iter(batches(llama)))).loss
        slopes = torch.autograd.grad(loss, list(model.parameters()), create_graph=True)
        sum(slope.square().sum() for slope in slopes).backward()

    finding = traced(program, "no-derivative", "loss = model(", raises="is not implemented")
    assert "SDPBackend.MATH" in finding.fix


def test_trainer_loss_from_argmax(traced):
    class Counting(hf.Trainer):
        def compute_loss(self, model, inputs, **unused):
            guesses = model(**inputs).logits.argmax(-1)
            return (guesses != inputs["labels"]).float().mean()

    traced(lambda: fit(vit(), vit, Counting), "no-grad-path", "argmax", raises="require grad")


def test_trainer_detached_penalty(traced):
    class Penalising(hf.Trainer):
        def compute_loss(self, model, inputs, **unused):
            output = model(**inputs)
            penalty = output.logits.square().mean().item()
            return output.loss + 0.1 * penalty

    traced(lambda: fit(llama(), llama, Penalising), "detached-loss-term", ".item()")


def test_trainer_losses_kept_with_their_graphs(traced):
    def program():
        history = []

        class Logging(hf.Trainer):
            def compute_loss(self, model, inputs, **unused):
                loss = model(**inputs).loss
                history.append(loss)
                return loss

        return fit(gpt2(), gpt2, Logging, max_steps=40)

    traced(program, "graph-kept-alive", "history.append(loss)", "history")


def test_trainer_nan_gradient_before_clipping(traced):
    class Distancing(hf.Trainer):
        def compute_loss(self, model, inputs, **unused):
            output = model(**inputs)
            squares = (output.logits[:, None] - output.logits[None]).square().sum(-1)
            return output.loss + squares.sqrt().mean()

    traced(lambda: fit(bert(), bert, Distancing), "non-finite-gradient", "squares.sqrt()")


def test_trainer_head_replaced_after_the_optimizer(traced):
    def program():
        model = vit()
        optimizer = torch.optim.AdamW(model.parameters())
        model.classifier = nn.Linear(16, 2)
        data = examples(vit)
        hf.Trainer(model, arguments(), train_dataset=data, optimizers=(optimizer, None)).train()
        return model

    traced(program, "not-optimized", "model.classifier =", "model.classifier.weight")


def with_lora(base, **options):
    config = peft.LoraConfig(r=2, lora_dropout=0.1, target_modules="all-linear", **options)
    return peft.get_peft_model(base, config)


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize(
    ("architecture", "lora", "options"),
    [
        (llama, {"task_type": "CAUSAL_LM"}, EVERYTHING),
        (llama, {"task_type": "CAUSAL_LM"}, checkpointing(reentrant=True)),
        (llama, {"task_type": "CAUSAL_LM", "use_dora": True}, {}),
        (gpt2, {"task_type": "CAUSAL_LM"}, {}),
        (bert, {"task_type": "SEQ_CLS"}, {}),
        (t5, {"task_type": "SEQ_2_SEQ_LM"}, {}),
    ],
    ids=["everything", "reentrant", "dora", "gpt2", "bert", "t5"],
)
def test_lora(findings_of, architecture, lora, options):
    """B starts at zero, so A's first gradient is zero. That is by design."""

    def program():
        model = with_lora(architecture(), **lora)
        return fit(model, architecture, **options)

    assert findings_of(program) == []


def batches(architecture):
    return torch.utils.data.DataLoader(examples(architecture), batch_size=2)


def test_lora_against_itself_with_the_adapter_off_then_merged(findings_of):
    def program():
        model = with_lora(llama())
        optimizer = torch.optim.AdamW(model.parameters())
        for batch in batches(llama):
            with torch.no_grad(), model.disable_adapter():
                reference = model(**batch).logits
            output = model(**batch)
            (output.loss + F.mse_loss(output.logits, reference)).backward()
            optimizer.step()
            optimizer.zero_grad()
        merged = model.merge_and_unload().eval()
        merged.generate(batch["input_ids"], max_new_tokens=2, do_sample=True)
        return merged

    assert findings_of(program) == []


def test_lora_with_a_second_adapter_that_is_not_active(findings_of):
    def program():
        model = with_lora(llama(), task_type="CAUSAL_LM")
        model.add_adapter("spare", peft.LoraConfig(r=2, task_type="CAUSAL_LM"))
        return fit(model, llama)

    assert findings_of(program) == []


def test_lora_added_after_the_optimizer(traced):
    def program():
        model = llama()
        optimizer = torch.optim.AdamW(model.parameters())
        model = with_lora(model)
        for batch in batches(llama):
            model(**batch).loss.backward()
            optimizer.step()
            model.zero_grad()
        return model

    name = "model.base_model.model.model.layers.0.self_attn.q_proj.lora_B.default.weight"
    traced(program, "not-optimized", "get_peft_model", name)


def test_lora_in_inference_mode(traced):
    """The commonest LoRA report: an adapter loaded for inference leaves nothing to train."""

    def program():
        with_lora(llama()).save_pretrained("adapter")
        base = llama()
        model = peft.PeftModel.from_pretrained(base, "adapter")
        model(**next(iter(batches(llama)))).loss.backward()

    traced(program, "no-grad-path", "from_pretrained", raises="does not require grad")


@pytest.mark.filterwarnings("ignore:None of the inputs")
def test_lora_under_a_reentrant_checkpoint_with_frozen_inputs(traced):
    def program():
        base = llama()
        model = with_lora(base).train()
        base.activation_checkpointing_enable({"use_reentrant": True})
        base.disable_input_require_grads()
        loss = model(**next(iter(batches(llama)))).loss
        loss.backward()

    finding = traced(program, "no-grad-path", "loss = model(", raises="does not require grad")
    assert "use_reentrant=False" in finding.fix


def accelerated(iteration, architecture=gpt2, **options):
    accelerator = accelerate.Accelerator(cpu=True, **options)
    model = architecture()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    schedule = hf.get_linear_schedule_with_warmup(optimizer, 3, 100)
    model, optimizer, loader, schedule = accelerator.prepare(
        model, optimizer, batches(architecture), schedule
    )
    for _ in range(2):
        for batch in loader:
            with accelerator.accumulate(model):
                iteration(accelerator, model, optimizer, batch)
                schedule.step()
    return model


@pytest.mark.parametrize("precision", ["no", "bf16"])
@pytest.mark.parametrize("accumulation", [1, 3])
def test_accelerate(findings_of, precision, accumulation):
    def iteration(accelerator, model, optimizer, batch):
        accelerator.backward(model(**batch).loss)
        if accelerator.sync_gradients:
            accelerator.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        optimizer.zero_grad()

    options = {"mixed_precision": precision, "gradient_accumulation_steps": accumulation}
    assert findings_of(lambda: accelerated(iteration, **options)) == []


def test_accelerate_never_cleared(traced):
    def iteration(accelerator, model, optimizer, batch):
        accelerator.backward(model(**batch).loss)
        accelerator.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()

    name = "model.transformer.wte.weight"
    traced(lambda: accelerated(iteration), "stale-gradient", "accelerator.backward", name)


def test_accelerate_cleared_before_the_step(traced):
    def iteration(accelerator, model, optimizer, batch):
        accelerator.backward(model(**batch).loss)
        optimizer.zero_grad()
        optimizer.step()

    def program():
        return accelerated(iteration, gradient_accumulation_steps=2)

    traced(program, "no-gradient", "optimizer.zero_grad()", "model.transformer.wte.weight")


def test_accelerate_two_backward_passes_through_one_graph(traced):
    def iteration(accelerator, model, optimizer, batch):
        output = model(**batch)
        accelerator.backward(output.loss)
        accelerator.backward(output.logits.square().mean())

    def program():
        return accelerated(iteration, t5, mixed_precision="bf16")

    traced(program, "graph-freed", "accelerator.backward(output.loss)", raises="a second time")


SCRIPT = """\
import torch, transformers as hf

class Penalising(hf.Trainer):
    def compute_loss(self, model, inputs, **unused):
        output = model(**inputs)
        return output.loss + output.logits.detach().square().mean()

config = hf.GPT2Config(vocab_size=32, n_embd=16, n_layer=1, n_head=2)
data = [{"input_ids": ids, "labels": ids} for ids in torch.randint(32, (64, 6))]
options = hf.TrainingArguments("output", max_steps=8, use_cpu=True, report_to="none")
Penalising(hf.GPT2LMHeadModel(config), options, train_dataset=data).train()
"""


def test_unchanged_script_whose_imports_are_watched_too(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "whygrad", "run", "--json", "report.json", "train.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "whygrad met" not in done.stderr, done.stderr
    (finding,) = json.loads((tmp_path / "report.json").read_text())["findings"]
    assert (finding["kind"], finding["cause"]["line"]) == ("detached-loss-term", 6)


def test_a_gradient_check_leaves_a_key_value_cache_as_it_was():
    model, tokens = llama(), torch.randint(20, (1, 4))
    with torch.no_grad():
        cache = model(tokens).past_key_values
    assert check_gradients(model, tokens, past_key_values=cache)
    assert (cache.get_seq_length(), cache.layers[0].keys.dtype) == (4, torch.float32)
