"""Networks over sequences that lie end to end, with no padding. Inputs are [place, feature]."""

import torch
from torch import Tensor, nn

from recbole_ext.common.ragged import firsts_of, spans
from recbole_ext.layers.dropout import ByteDropout

_WINDOWS = (3, 4, 5)


class RaggedBiGRU(nn.GRU):
    """PyTorch's bidirectional GRU, whose own path for packed input is quadratic in the length on a CPU."""

    def __init__(self, input_size: int, size: int) -> None:
        super().__init__(input_size, -(-size // 2), bidirectional=True)

    def states(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        size = self.hidden_size
        if not len(inputs):
            return inputs.new_zeros(0, 2 * size)
        # With the longest first, the sequences that are still running are always the leading ones.
        sorted_lengths, order = lengths.sort(descending=True, stable=True)
        running = len(lengths) - torch.bincount(sorted_lengths).cumsum(0)[:-1]
        step, rank = spans(torch.zeros_like(running), running)
        firsts = firsts_of(lengths)[order][rank]
        places = torch.stack([firsts + step, firsts + sorted_lengths[rank] - 1 - step])

        # Both directions run as one batch, laid out [direction, feature, sequence].
        input_weight, state_weight, input_bias, state_bias = (
            torch.stack(pair).view(2, 3 * size, -1).split([2 * size, size], dim=1)
            for pair in zip(*self.all_weights, strict=True)
        )
        packed = inputs.index_select(0, places.flatten()).view(2, len(inputs), -1).mT
        gate_inputs = torch.baddbmm(input_bias[0] + state_bias[0], input_weight[0], packed)
        new_inputs = torch.baddbmm(input_bias[1], input_weight[1], packed)
        widths = running.tolist()
        steps = [inputs.new_zeros(2, size, widths[0])]
        for gates, new in zip(gate_inputs.split(widths, dim=2), new_inputs.split(widths, dim=2), strict=True):
            state = steps[-1][:, :, : new.shape[2]]
            reset, keep = torch.baddbmm(gates, state_weight[0], state).sigmoid().chunk(2, dim=1)
            fresh = torch.addcmul(new, reset, torch.baddbmm(state_bias[1], state_weight[1], state)).tanh()
            steps.append(torch.lerp(fresh, state, keep))

        numbers = torch.arange(len(inputs)).to(places).expand(2, -1)
        by_place = torch.empty_like(places).scatter_(1, places, numbers)
        by_place[1] += len(inputs)
        flat = torch.cat(steps[1:], dim=2).mT.reshape(-1, size)
        return flat.index_select(0, by_place.T.flatten()).view(len(inputs), 2 * size)


class GRUReader(nn.Module):
    """h = dropout(BiGRU(x)),  a = softmax_t(tanh(W h_t + b) . u),  result = sum_t a_t h_t

    Without attention every step has the same weight. An empty sequence gives zeros.
    """

    def __init__(self, input_size: int, size: int, attention: bool, dropout: float) -> None:
        super().__init__()
        self.gru = RaggedBiGRU(input_size, size)
        self.size = size = 2 * self.gru.hidden_size
        self.dropout = ByteDropout(dropout)
        self.attention = _attention_logits(size, 1) if attention else None

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        states = self.dropout(self.gru.states(inputs, lengths))
        weighted = states * self.weights(states, lengths).unsqueeze(1)
        owners = torch.repeat_interleave(lengths)
        return states.new_zeros(len(lengths), self.size).index_add(0, owners, weighted)

    def weights(self, states: Tensor, lengths: Tensor) -> Tensor:
        owners = torch.repeat_interleave(lengths)
        if self.attention is None:
            return 1 / lengths[owners]
        logits = self.attention(states)
        shares = (logits - _largest(logits.detach(), lengths)[owners]).squeeze(1).exp()
        return shares / shares.new_zeros(len(lengths)).index_add(0, owners, shares).index_select(0, owners)


class ConvolutionReader(nn.Module):
    """For each filter over 3, 4 or 5 places, its largest rectified response."""

    def __init__(self, input_size: int, size: int, dropout: float) -> None:
        super().__init__()
        filters = -(-size // len(_WINDOWS))
        self.size = filters * len(_WINDOWS)
        self.filters = nn.ModuleList(nn.Linear(input_size * width, filters) for width in _WINDOWS)
        self.dropout = ByteDropout(dropout)

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        # Zeros after each sequence keep a window from reaching the next.
        gap, features = max(_WINDOWS) - 1, inputs.shape[1]
        places = spans(firsts_of(lengths + gap), lengths)[1]
        blank = inputs.new_zeros(len(inputs) + gap * (len(lengths) + 1) + 1, features)
        spaced = blank.index_copy(0, places, inputs)
        windows = spaced.flatten().unfold(0, max(_WINDOWS) * features, features).index_select(0, places)
        responses = [
            layer(windows[:, : width * features]) for width, layer in zip(_WINDOWS, self.filters, strict=True)
        ]
        return self.dropout(_largest(torch.cat(responses, dim=1), lengths).relu())


class MaxReader(nn.Module):
    """The largest of each feature. After a `ConvolutionReader`, it is as if the sequences were joined."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        return _largest(inputs, lengths)


class TopicReader(nn.Module):
    """h = dropout(BiGRU(x)),  a_k = softmax_t(tanh(W h_t + b) . u_k),  topic k = sum_t a_tk (w_k . h_t)

    A sequence gives its topics, and then the logarithms of its softmaxes' denominators, for `TopicJoiner`.
    """

    def __init__(self, input_size: int, size: int, topics: int, dropout: float) -> None:
        super().__init__()
        self.gru = RaggedBiGRU(input_size, size)
        self.size, width = 2 * topics, 2 * self.gru.hidden_size
        self.dropout = ByteDropout(dropout)
        self.attention = _attention_logits(width, topics)
        self.values = nn.Linear(width, topics)

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        states = self.dropout(self.gru.states(inputs, lengths))
        return torch.cat(_attend(self.values(states), self.attention(states), lengths), dim=1)


class TopicJoiner(nn.Module):
    """After a `TopicReader`, it is as if each softmax ran over the words of all the sequences."""

    def __init__(self, topics: int) -> None:
        super().__init__()
        self.size = topics

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        return _attend(inputs[:, : self.size], inputs[:, self.size :], lengths)[0]


def _attention_logits(size: int, count: int) -> nn.Module:
    return nn.Sequential(nn.Linear(size, size), nn.Tanh(), nn.Linear(size, count, bias=False))


def _attend(values: Tensor, logits: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """For each sequence and column, the mean of the values under the softmax, and the log-sum-exp."""
    owners, largest = torch.repeat_interleave(lengths), _largest(logits.detach(), lengths)
    shares = (logits - largest[owners]).exp()
    sums = torch.zeros_like(largest).index_add(0, owners, shares) + (lengths == 0).unsqueeze(1)
    return torch.zeros_like(largest).index_add(0, owners, shares * values) / sums, largest + sums.log()


def _largest(values: Tensor, lengths: Tensor) -> Tensor:
    owners = torch.repeat_interleave(lengths).unsqueeze(1).expand_as(values)
    blank = values.new_zeros(len(lengths), values.shape[1])
    return blank.scatter_reduce(0, owners, values, "amax", include_self=False)
