"""A transformer classifier trained and used the textbook way, every batch padded to its longest."""

import torch
from transformers import get_linear_schedule_with_warmup


def logits_of(network, texts):
    encoded = network.tokeniser(
        list(texts),
        padding=True,
        truncation=True,
        max_length=network.max_length,
        return_tensors="pt",
    )
    output = network.body(input_ids=encoded["input_ids"], attention_mask=encoded["attention_mask"])
    if network.head is None:
        return output.logits
    mask = encoded["attention_mask"].unsqueeze(-1)
    mean = (output.last_hidden_state * mask).sum(dim=1) / mask.sum(dim=1)
    return network.head(mean / mean.norm(dim=1, keepdim=True))


def train(network, settings, texts, labels, batches):
    """One step for each batch of row numbers."""
    network.body.get_input_embeddings().requires_grad_(not settings.freeze_words)
    named = [(name, weight) for name, weight in network.named_parameters() if weight.requires_grad]
    groups = [{"params": [], "weight_decay": decay} for decay in (settings.weight_decay, 0)]
    for name, weight in named:
        groups[name.endswith("bias") or "LayerNorm" in name]["params"].append(weight)
    optimiser = torch.optim.AdamW(groups, lr=settings.learning_rate)
    warm_up = -(-len(batches) // round(1 / settings.warm_up))
    schedule = get_linear_schedule_with_warmup(optimiser, warm_up, len(batches))
    loss_of = torch.nn.CrossEntropyLoss(label_smoothing=settings.label_smoothing)
    network.train()
    for rows in batches:
        logits = logits_of(network, [texts[row] for row in rows])
        loss_of(logits, torch.tensor(labels[rows])).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), settings.clip)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()


def predict(network, texts, batch_size=32):
    network.eval()
    with torch.no_grad():
        starts = range(0, len(texts), batch_size)
        return torch.cat([logits_of(network, texts[at : at + batch_size]) for at in starts]).numpy()
