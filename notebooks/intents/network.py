"""A transformer encoder with a classification head. Importing this module loads torch."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import numpy as np
import tokenizers
import torch
import transformers
from safetensors import SafetensorError
from safetensors.numpy import load_file

from ledgerbook.arrays import Floats, Integers
from ledgerbook.errors import InputError

from intents.fitfile import HEAD, save_arrays

_ENCODER = "encoder"
# Batches of about this many tokens keep a CPU's activations in cache, and a GPU busy.
_BATCH_TOKENS = {"cpu": 1024, "gpu": 16_384}

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def _untrained(texts: Sequence[str]) -> tuple[Any, Any]:
    """Return the configuration of a tiny encoder, and a tokeniser that knows the
    commonest words.
    """
    splitter = tokenizers.pre_tokenizers.Whitespace()
    counts = Counter(word for text in texts for word, _ in splitter.pre_tokenize_str(text.lower()))
    words = ["[PAD]", "[UNK]", "[CLS]", *(word for word, _ in counts.most_common(5000))]
    vocabulary = {word: index for index, word in enumerate(words)}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    core.normalizer = tokenizers.normalizers.Lowercase()
    core.pre_tokenizer = splitter
    core.post_processor = tokenizers.processors.TemplateProcessing(
        "[CLS] $A", special_tokens=[("[CLS]", vocabulary["[CLS]"])]
    )
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        "bert", vocab_size=len(words), num_hidden_layers=1, **shape
    )
    return config, transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="[PAD]", unk_token="[UNK]"
    )


def _read(folder: Path, architecture: Any, **options: Any) -> tuple[Any, Any]:
    if not folder.is_dir():
        raise InputError(
            f"{folder} is not an encoder. Give the folder that save_pretrained() wrote."
        )
    local = {"local_files_only": True, "trust_remote_code": False}
    try:
        tokeniser = transformers.AutoTokenizer.from_pretrained(folder, **local)
        body, loading = architecture.from_pretrained(
            folder,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
            **local,
            **options,
        )
    except (OSError, ValueError, RuntimeError, KeyError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"transformers cannot load the encoder in {folder} ({cause}). Fetch or save it again."
        ) from None
    if body.config.is_encoder_decoder:
        raise InputError(f"The model in {folder} has a decoder. Give a BERT-style encoder.")
    # transformers fills absent weights at random, which is right for a head alone.
    absent = [key for key in loading["missing_keys"] if "embeddings" in key or ".layer" in key]
    # It also makes up an empty tokeniser where the files of one are absent.
    has_words = len(tokeniser) > len(tokeniser.all_special_tokens)
    if absent or not has_words or tokeniser.pad_token_id is None:
        missing = f"the weights {min(absent)}" if absent else "a tokenizer that can pad"
        raise InputError(
            f"The model in {folder} lacks {missing}. Give a BERT-style encoder, saved with its "
            "tokenizer."
        )
    return body, tokeniser


class Network(torch.nn.Module):
    """Either an encoder whose unit-length mean token feeds `head`, or a stock classifier."""

    def __init__(self, body: Any, tokeniser: Any, max_length: int) -> None:
        super().__init__()
        self.body = body
        self.tokeniser = tokeniser
        positions = getattr(body.config, "max_position_embeddings", max_length)
        self.max_length = min(max_length, positions, tokeniser.model_max_length)
        self.head: torch.nn.Linear | None = None

    @classmethod
    def new(
        cls, source: Path | None, texts: Sequence[str], max_length: int, n_classes: int = 0
    ) -> Self:
        """Return a new network.

        With `n_classes` it has the architecture's stock classifier, and with no `source` it is
        untrained.
        """
        stock = transformers.AutoModelForSequenceClassification
        architecture: Any = stock if n_classes else transformers.AutoModel
        options = {"num_labels": n_classes} if n_classes else {}
        if source:
            body, tokeniser = _read(
                source, architecture, ignore_mismatched_sizes=bool(n_classes), **options
            )
            return cls(body, tokeniser, max_length)
        config, tokeniser = _untrained(texts)
        config.update(options)
        return cls(architecture.from_config(config), tokeniser, max_length)

    @classmethod
    def load(cls, folder: Path, head: Path | None = None) -> Self:
        """Return what `save` wrote. `head` is the file of a head that was fitted apart."""
        head = head or folder / HEAD
        stock = transformers.AutoModelForSequenceClassification
        architecture = transformers.AutoModel if head.is_file() else stock
        body, tokeniser = _read(folder / _ENCODER, architecture)
        network = cls(body, tokeniser, tokeniser.model_max_length)
        if head.is_file():
            tensors = {name: torch.from_numpy(array) for name, array in load_file(head).items()}
            n_classes, width = tensors["weight"].shape
            network.head = torch.nn.Linear(width, n_classes)
            network.head.load_state_dict(tensors)
        return network

    def save(self, folder: Path) -> None:
        self.tokeniser.model_max_length = self.max_length
        self.tokeniser.save_pretrained(folder / _ENCODER)
        self.body.save_pretrained(folder / _ENCODER)
        if self.head:
            tensors = {name: x.cpu().numpy() for name, x in self.head.state_dict().items()}
            save_arrays(folder / HEAD, **tensors)

    def freeze_under(self, top_layers: int) -> None:
        """Fix the embeddings and all but the top layers, which spares their backward pass."""
        depth = self.body.config.num_hidden_layers
        lists = (x for x in self.body.modules() if isinstance(x, torch.nn.ModuleList))
        if (layers := next((each for each in lists if len(each) == depth), None)) is None:
            raise InputError("This encoder has no separate layers. Set top_layers to null.")
        first = next(layers[-top_layers:].parameters())
        for weight in takewhile(lambda weight: weight is not first, self.body.parameters()):
            weight.requires_grad_(False)

    def tokenise(self, texts: Sequence[str]) -> list[list[int]]:
        encoded = self.tokeniser(
            list(texts),
            truncation=True,
            max_length=self.max_length,
            return_attention_mask=False,
            return_token_type_ids=False,
        )
        return list(encoded["input_ids"])

    def forward(self, rows: Sequence[list[int]]) -> torch.Tensor:
        """Return logits for rows of token ids; embeddings, if there is no head of either kind."""
        lengths = np.array([len(row) for row in rows])
        present = np.arange(lengths.max()) < lengths[:, None]
        padded = np.full(present.shape, self.tokeniser.pad_token_id, np.int64)
        padded[present] = np.concatenate(rows)
        ids, mask = (torch.from_numpy(array).to(self.body.device) for array in (padded, present))
        output = self.body(input_ids=ids, attention_mask=mask.long())
        if "logits" in output:
            return torch.as_tensor(output.logits)
        # Scaled to unit length, the sum of the tokens equals their mean.
        pooled = torch.nn.functional.normalize((output.last_hidden_state * mask[..., None]).sum(1))
        return torch.as_tensor(self.head(pooled)) if self.head else pooled

    def outputs(
        self, texts: Sequence[str], progress: Callable[[int, int], None] = lambda *_: None
    ) -> Floats:
        """Return `forward` for each text, in order, with texts of like length computed together.

        `progress` is given the tokens done and the tokens in all.
        """
        rows = self.tokenise(texts)
        lengths = np.array([len(row) for row in rows])
        order = np.argsort(-lengths, kind="stable")
        if self.training:
            self.eval()
        device = self.body.device.type
        batches = list(
            _by_tokens(order, lengths, _BATCH_TOKENS["cpu" if device == "cpu" else "gpu"])
        )

        @torch.inference_mode()
        def compute(batch: Integers) -> Floats:
            return np.asarray(self([rows[row] for row in batch]).cpu().numpy())

        parts = []
        done = 0
        total = int(lengths.sum())
        with _mapper(device, len(batches)) as each:
            for batch, part in zip(batches, each(compute, batches), strict=True):
                parts.append(part)
                done += int(lengths[batch].sum())
                progress(done, total)
        return np.asarray(np.concatenate(parts)[np.argsort(order)])


@contextmanager
def _mapper(device: str, n_batches: int) -> Iterator[Any]:
    """Give a `map`. On a CPU, a batch for each core beats every core on each small product."""
    n_threads = torch.get_num_threads()
    if device != "cpu" or n_batches < 2 * n_threads:
        yield map
        return
    pool = ThreadPoolExecutor(n_threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(n_threads)


def _by_tokens(longest_first: Integers, lengths: Integers, budget: int) -> Iterator[Integers]:
    start = 0
    while start < len(longest_first):
        size = max(1, budget // int(lengths[longest_first[start]]))
        yield longest_first[start : start + size]
        start += size
