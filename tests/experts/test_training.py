import copy

import pytest
import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file
from torch.testing import assert_close
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

from tddi import RoutedAdapters, RoutedModel

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

IDS = torch.tensor([[1, 5, 6, 7], [2, 8, 0, 0], [3, 4, 4, 0], [1, 4, 5, 0], [2, 9, 9, 9], [2, 4, 0, 0]])
TEXTS = {"input_ids": IDS, "attention_mask": IDS.sign(), "labels": IDS.where(IDS > 0, -100), "note": IDS}


def train(model, columns, folder):
    """The training loss, the loss after it, and the shape of the predictions."""
    data = Dataset.from_dict(columns)
    steps = {"max_steps": 2, "per_device_train_batch_size": 3, "gradient_accumulation_steps": 2}
    arguments = TrainingArguments(folder, optim="sgd", learning_rate=0.1, use_cpu=True, disable_tqdm=True, **steps)
    trainer = Trainer(model, arguments, train_dataset=data)
    loss = trainer.train().training_loss
    predicted = trainer.predict(data)
    return loss, predicted.metrics["test_loss"], predicted.predictions.shape


@pytest.mark.parametrize("kind", ["gpt", "llama", "classifier"])
def test_experts_that_are_one_model_train_as_it_does(router, gpt, llama, tmp_path, kind):
    sizes = {
        "vocab_size": 10,
        "hidden_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 8,
    }
    classes = {"labels": [0, 1, 1, 0, 1, 0], "token_type_ids": IDS % 2} if kind == "classifier" else {}
    makers = {"gpt": gpt, "llama": llama}
    model = makers.get(kind, lambda: BertForSequenceClassification(BertConfig(**sizes, initializer_range=0.3)))()
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    expert = copy.deepcopy(model)
    # BERT's loss ignores num_items_in_batch, so Trainer has to average its batches.
    model.accepts_loss_kwargs = kind != "classifier"
    routed = RoutedModel(router, dict.fromkeys(router.contexts, expert))
    got, expected = train(routed, TEXTS | classes, tmp_path / "routed"), train(model, TEXTS | classes, tmp_path / "one")
    assert_close(got, expected, rtol=1e-5, atol=1e-5)
    assert_close(expert.state_dict(), model.state_dict())


def test_a_checkpoint_with_tied_weights_is_whole(router, gpt, tmp_path):
    routed, other = (RoutedModel(router, {name: gpt() for name in router.contexts}) for _ in range(2))
    train(routed, TEXTS, tmp_path)
    other.load_state_dict(load_file(tmp_path / "checkpoint-2" / "model.safetensors"))
    assert_close(list(other.parameters()), list(routed.parameters()))


def test_adapters_train_as_their_model_does(router, llama, tmp_path):
    model = get_peft_model(llama(), LoraConfig(task_type="CAUSAL_LM"))
    routed = RoutedAdapters(router, copy.deepcopy(model), dict.fromkeys(router.contexts, "default"))
    assert_close(train(routed, TEXTS, tmp_path / "routed"), train(model, TEXTS, tmp_path / "one"), rtol=1e-5, atol=1e-5)


def test_a_batch_with_no_labels_adds_nothing_to_its_step(router, gpt):
    routed = RoutedModel(router, dict.fromkeys(router.contexts, gpt()))
    assert routed(IDS, labels=torch.full_like(IDS, -100), num_items_in_batch=5).loss == 0
