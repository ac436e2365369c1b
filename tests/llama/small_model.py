"""A Llama with random weights, as a GGUF file and as plain loops."""

import math
import random
import struct
from operator import add, mul

LAYERS, WIDTH, HIDDEN, HEADS, KEY_HEADS, DEPTH, LONGEST = 2, 64, 96, 4, 2, 16, 200
BASE, EPSILON = 500.0, 0.01
F32, F16, Q8_0 = 0, 1, 8
NORMAL, CONTROL, BYTE = 1, 3, 6

PIECES = ["▁", "a", "b", "c", "bc", "ab", "▁a", "▁bc"]
SENTENCE_TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *PIECES]
SENTENCEPIECE = {
    "tokenizer.ggml.model": "llama",
    "tokenizer.ggml.tokens": SENTENCE_TOKENS,
    "tokenizer.ggml.scores": [-float(i) for i in range(len(SENTENCE_TOKENS))],
    "tokenizer.ggml.token_type": [CONTROL] * 3 + [BYTE] * 256 + [NORMAL] * len(PIECES),
}


def packed(value):
    """GGUF's number for the value's type, and its bytes."""
    if isinstance(value, list):
        items = [packed(item) for item in value]
        return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(data for _, data in items)
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    if isinstance(value, float):
        return 6, struct.pack("<f", value)
    return 5, struct.pack("<i", value)


def stored(numbers, kind):
    """Every weight is a byte over 512, which each of these types holds exactly."""
    if kind != Q8_0:
        return struct.pack(f"<{len(numbers)}{'f' if kind == F32 else 'e'}", *numbers)
    codes = [int(number * 512) for number in numbers]
    blocks = (codes[start : start + 32] for start in range(0, len(codes), 32))
    return b"".join(struct.pack("<e32b", 1 / 512, *block) for block in blocks)


def padded(data):
    return data + bytes(-len(data) % 32)


def dot(x, y):
    return sum(map(mul, x, y))


class SmallModel:
    def __init__(self, has_extras):
        """The extras are an output matrix of its own, and both ways of scaling the rotation."""
        self.random = random.Random(1)
        self.metadata = SENTENCEPIECE | {
            "general.architecture": "llama",
            "llama.block_count": LAYERS,
            "llama.context_length": LONGEST,
            "llama.embedding_length": WIDTH,
            "llama.attention.head_count": HEADS,
            "llama.attention.head_count_kv": KEY_HEADS,
            "llama.attention.layer_norm_rms_epsilon": EPSILON,
            "llama.rope.freq_base": BASE,
        }
        self.arrays = {
            "token_embd": self.matrix(len(SENTENCE_TOKENS), WIDTH),
            "output_norm": self.vector(WIDTH),
        }
        if has_extras:
            self.arrays["output"] = self.matrix(len(SENTENCE_TOKENS), WIDTH)
            self.arrays["rope_freqs"] = self.vector(DEPTH // 2)
            self.metadata["llama.rope.scaling.factor"] = 2.0
        for layer in range(LAYERS):
            arrays = {
                "attn_norm": self.vector(WIDTH),
                "attn_q": self.matrix(HEADS * DEPTH, WIDTH),
                "attn_k": self.matrix(KEY_HEADS * DEPTH, WIDTH),
                "attn_v": self.matrix(KEY_HEADS * DEPTH, WIDTH),
                "attn_output": self.matrix(WIDTH, HEADS * DEPTH),
                "ffn_norm": self.vector(WIDTH),
                "ffn_gate": self.matrix(HIDDEN, WIDTH),
                "ffn_up": self.matrix(HIDDEN, WIDTH),
                "ffn_down": self.matrix(WIDTH, HIDDEN),
            }
            self.arrays |= {f"blk.{layer}.{name}": array for name, array in arrays.items()}

    def vector(self, size):
        return [self.random.randint(256, 1024) / 512 for _ in range(size)]

    def matrix(self, rows, columns):
        return [[self.random.randint(-127, 127) / 512 for _ in range(columns)] for _ in range(rows)]

    def gguf(self, matrix_kind):
        header = b"GGUF" + struct.pack("<IQQ", 3, len(self.arrays), len(self.metadata))
        for key, value in self.metadata.items():
            kind, data = packed(value)
            header += packed(key)[1] + struct.pack("<I", kind) + data
        data = b""
        for name, array in self.arrays.items():
            header += packed(name + ".weight")[1]
            if isinstance(array[0], list):
                header += struct.pack("<IQQ", 2, len(array[0]), len(array))
                header += struct.pack("<IQ", matrix_kind, len(data))
                data += padded(stored([number for row in array for number in row], matrix_kind))
            else:
                header += struct.pack("<IQIQ", 1, len(array), F32, len(data))
                data += padded(stored(array, F32))
        return padded(header) + data

    def project(self, name, x):
        return [dot(row, x) for row in self.arrays[name]]

    def normalise(self, name, x):
        scale = 1 / math.sqrt(dot(x, x) / WIDTH + EPSILON)
        return [number * scale for number in map(mul, x, self.arrays[name])]

    def rotate(self, x, position):
        divisors = self.arrays.get("rope_freqs", [1] * DEPTH)
        position /= self.metadata.get("llama.rope.scaling.factor", 1)
        turned = []
        for i in range(0, len(x), 2):
            angle = position * BASE ** (-(i % DEPTH) / DEPTH) / divisors[i % DEPTH // 2]
            pair = complex(x[i], x[i + 1]) * complex(math.cos(angle), math.sin(angle))
            turned += [pair.real, pair.imag]
        return turned

    def attend(self, layer, x, keys, values):
        queries = self.rotate(self.project(layer + "attn_q", x), len(keys))
        keys.append(self.rotate(self.project(layer + "attn_k", x), len(keys)))
        values.append(self.project(layer + "attn_v", x))
        columns, mixed = list(zip(*values, strict=True)), []
        for head in range(HEADS):
            query = queries[head * DEPTH : (head + 1) * DEPTH]
            first = head * KEY_HEADS // HEADS * DEPTH
            weights = [math.exp(dot(query, key[first:]) / math.sqrt(DEPTH)) for key in keys]
            total = sum(weights)
            mixed += [dot(weights, column) / total for column in columns[first : first + DEPTH]]
        return self.project(layer + "attn_output", mixed)

    def logits(self, tokens, count):
        """After each of the last `count` tokens."""
        caches = {f"blk.{layer}.": ([], []) for layer in range(LAYERS)}
        states = []
        for token in tokens:
            x = self.arrays["token_embd"][token]
            for layer, cache in caches.items():
                normal = self.normalise(layer + "attn_norm", x)
                x = list(map(add, x, self.attend(layer, normal, *cache)))
                normal = self.normalise(layer + "ffn_norm", x)
                gates = [g / (1 + math.exp(-g)) for g in self.project(layer + "ffn_gate", normal)]
                hidden = list(map(mul, gates, self.project(layer + "ffn_up", normal)))
                x = list(map(add, x, self.project(layer + "ffn_down", hidden)))
            states.append(self.normalise("output_norm", x))
        output = "output" if "output" in self.arrays else "token_embd"
        return [self.project(output, x) for x in states[-count:]]
