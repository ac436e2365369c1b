"""Drives the Llama example on small models of its own: llama.py LLAMA [unittest's options]."""

import json
import subprocess
import sys
import tempfile
import unittest

from small_model import CONTROL, F16, LONGEST, NORMAL, Q8_0, SENTENCE_TOKENS, SmallModel

LLAMA = sys.argv.pop(1)
PROMPT = "Pack my box with five dozen liquor jugs"


def run(file_bytes, *arguments):
    with tempfile.NamedTemporaryFile() as file:
        file.write(file_bytes)
        file.flush()
        return subprocess.run([LLAMA, file.name, *arguments], capture_output=True, check=False)


class Llama(unittest.TestCase):
    def output(self, file_bytes, *arguments):
        done = run(file_bytes, *arguments)
        self.assertEqual((done.returncode, done.stderr), (0, b""))
        return done.stdout

    def check_against_plain_loops(self, model, kind, prompt, slack, *options):
        """A token may trail the likeliest by `slack`. Logits have a deviation of about 1.5."""
        output = self.output(model.gguf(kind), "--json", "--tokens=16", prompt, *options)
        result = json.loads(output)
        tokens = result["tokens"]
        all_logits = model.logits(result["prompt"] + tokens[:-1], 16)
        for token, logits in zip(tokens, all_logits, strict=True):
            self.assertGreater(logits[token], max(logits) - slack)
        self.assertGreater(len(set(tokens)), 7, "too few different answers to show much")
        return result

    def test_a_prompt_of_two_chunks_matches_plain_loops_and_decoding_compiles_once(self):
        result = self.check_against_plain_loops(SmallModel(True), F16, PROMPT * 4, 0.01)
        self.assertGreater(len(result["prompt"]), 129)
        self.assertEqual(result["compiles"], 3)

    def test_quantised_activations_stay_close(self):
        self.check_against_plain_loops(SmallModel(False), Q8_0, PROMPT, 0.1)

    def test_two_devices_match_plain_loops(self):
        model = SmallModel(True)
        self.check_against_plain_loops(model, Q8_0, PROMPT, 0.01, "--exact", "--devices=2")

    def check_pieces(self, model, text, pieces):
        result = json.loads(self.output(model.gguf(F16), "--json", "--tokens=1", text))
        vocabulary = model.metadata["tokenizer.ggml.tokens"]
        self.assertEqual([vocabulary[token] for token in result["prompt"]], pieces)

    def test_sentencepiece_joins_by_score_and_spells_the_rest_in_bytes(self):
        pieces = ["<s>", "▁a", "bc", "▁", "<0xC3>", "<0xA9>", "</s>", "▁bc"]
        self.check_pieces(SmallModel(True), "abc é</s>bc", pieces)

    def byte_pair_model(self, words):
        model = SmallModel(True)
        tokens = ["<|end|>", *"abcĠĊÃ©12", "ab", "bc", "Ġa", "12", "abc"]
        model.metadata |= {
            "tokenizer.ggml.model": "gpt2",
            "tokenizer.ggml.pre": words,
            "tokenizer.ggml.tokens": tokens,
            "tokenizer.ggml.merges": ["b c", "a b", "Ġ a", "1 2"],
            "tokenizer.ggml.token_type": [CONTROL] + [NORMAL] * (len(tokens) - 1),
            "tokenizer.ggml.bos_token_id": 0,
        }
        for name in ["token_embd", "output"]:
            del model.arrays[name][len(tokens) :]
        return model

    def test_byte_pairs_take_the_earliest_merge_within_each_word(self):
        expected = {
            "gpt-2": "a bc Ġ Ġa 12 12 <|end|> Ã © Ċ",
            "smollm": "a bc Ġ Ġa 1 2 1 2 <|end|> Ã © Ċ",
            "llama-bpe": "<|end|> abc Ġ Ġa 12 1 2 <|end|> Ã © Ċ",
        }
        for words, pieces in expected.items():
            self.check_pieces(self.byte_pair_model(words), "abc  a1212<|end|>é\n", pieces.split())

    def test_the_text_is_that_of_the_tokens_and_stops_at_the_end_token(self):
        sentences = [b""] * 3 + [bytes([byte]) for byte in range(256)]
        sentences += [piece.replace("▁", " ").encode() for piece in SENTENCE_TOKENS[259:]]
        pairs = b"|a|b|c| |\n|\xc3|\xa9|1|2|ab|bc| a|12|abc".split(b"|")
        cases = [(SmallModel(True), sentences), (self.byte_pair_model("gpt-2"), pairs)]
        for model, spellings in cases:
            tokens = json.loads(self.output(model.gguf(F16), "--json", "a b"))["tokens"]
            last = max(tokens.index(token) for token in tokens[:-1])
            model.metadata["tokenizer.ggml.eos_token_id"] = tokens[last]
            text = b"".join(spellings[token] for token in tokens[: last + 1])
            self.assertEqual(self.output(model.gguf(F16), "a b"), b"a b" + text + b"\n")

    def test_bench_prints_both_speeds(self):
        file_bytes = SmallModel(True).gguf(F16)
        result = json.loads(self.output(file_bytes, "--bench", "--prefill=20", "--tokens=3"))
        self.assertEqual((result["prefill_tokens"], result["decode_tokens"]), (20, 3))
        self.assertGreater(result["prefill_tokens_per_second"], 0)
        self.assertGreater(result["decode_tokens_per_second"], 0)

    def check_refused(self, words, file_bytes, prompt="a"):
        done = run(file_bytes, prompt)
        self.assertEqual(done.returncode, 1)
        self.assertIn(words, done.stderr.decode())

    def test_what_cannot_run_is_refused_by_name(self):
        model = SmallModel(True)
        self.check_refused("truncated", model.gguf(F16)[:-99])
        self.check_refused(f"more than the model's {LONGEST}", model.gguf(F16), "x" * LONGEST)
        self.check_refused("not UTF-8", self.byte_pair_model("gpt-2").gguf(F16), b"a\xff")
        self.check_refused("pre is other", self.byte_pair_model("other").gguf(F16))
        model.arrays["blk.0.extra"] = [1.0]
        self.check_refused("arrays beyond", model.gguf(F16))
        del model.arrays["blk.1.ffn_up"]
        self.check_refused('no array "blk.1.ffn_up.weight"', model.gguf(F16))
        model.metadata["llama.rope.scaling.type"] = "yarn"
        self.check_refused("is yarn", model.gguf(F16))
        model.metadata["llama.block_count"] = 0
        self.check_refused("llama.block_count must be", model.gguf(F16))
        model.metadata["general.architecture"] = "mamba"
        self.check_refused("is mamba", model.gguf(F16))


unittest.main()
