"""CLIP cut in two: the frozen prefix, from pixels to tokens, and the rest. Both use the whole network's layers."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, linear, normalize


def halves(whole: Any, trained_blocks: int) -> tuple[nn.Module, nn.Module]:
    cut = len(whole.visual.transformer.resblocks) - trained_blocks
    return _Prefix(whole.visual, cut), _Rest(whole, cut)


class _Prefix(nn.Module):
    def __init__(self, visual: Any, cut: int) -> None:
        super().__init__()
        self.patches, self.first, self.positions = visual.conv1, visual.class_embedding, visual.positional_embedding
        self.layers = nn.Sequential(visual.ln_pre, *visual.transformer.resblocks[:cut])

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patches(images).flatten(2).mT
        return self.layers(torch.cat([self.first.expand(len(images), 1, -1), patches], 1) + self.positions)


class _Rest(nn.Module):
    """Its parameters have the whole network's names."""

    def __init__(self, whole: Any, cut: int) -> None:
        super().__init__()
        self.visual, self.head, self._cut = whole.visual, whole.head, cut

    def forward(self, tokens: Tensor) -> Tensor:
        *blocks, last = self.visual.transformer.resblocks[self._cut :]
        for block in blocks:
            tokens = block(tokens)
        return self.head(normalize(self.visual.ln_post(_class_token(last, tokens)) @ self.visual.proj))


def _class_token(block: Any, tokens: Tensor) -> Tensor:
    """block(tokens)[:, 0], which is all that is read of the last block, without projecting any other token.

    The keys' projection is folded into the one query, and the values' is applied after the weighted sum. What all the
    keys have in common, such as their bias, cancels in the softmax.
    """
    norm, attention, heads = block.ln_1, block.attn, block.attn.num_heads
    to_query, to_key, to_value = attention.in_proj_weight.mT.chunk(3, dim=1)
    query_bias, _, value_bias = attention.in_proj_bias.chunk(3)
    plain = layer_norm(tokens, tokens.shape[-1:], eps=norm.eps)
    query = ((plain[:, 0] * norm.weight + norm.bias) @ to_query + query_bias).unflatten(1, (heads, -1))
    folded = torch.einsum("nhd,whd->nhw", query / query.shape[2] ** 0.5, to_key.unflatten(1, (heads, -1)))
    pooled = ((folded * norm.weight) @ plain.mT).softmax(2) @ plain * norm.weight + norm.bias
    values = torch.einsum("nhw,whd->nhd", pooled, to_value.unflatten(1, (heads, -1))).flatten(1) + value_bias
    token = tokens[:, 0] + linear(values, attention.out_proj.weight, attention.out_proj.bias)
    return token + block.mlp(block.ln_2(token))
