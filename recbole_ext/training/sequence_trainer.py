"""RecBole's trainer, for the next-item protocols and for training on all positions."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from recbole_ext.data.window_loader import WindowLoader
from recbole_ext.layers.averaging import averaged
from recbole_ext.models.window_model import WindowModel
from recbole_ext.protocols import ranks_next_item
from recbole_ext.training.divergence import diverged
from recbole_ext.training.repeatable_trainer import RepeatableTrainer

from recbole.data.interaction import Interaction


class SequenceTrainer(RepeatableTrainer):
    def _build_optimizer(self, **options: Any) -> torch.optim.Optimizer:
        optimizer = super()._build_optimizer(**options)
        if isinstance(self.model, WindowModel) and isinstance(
            optimizer, torch.optim.Adam | torch.optim.AdamW
        ):
            return type(optimizer)(
                self.model.parameters(), self.learning_rate, weight_decay=self.weight_decay, fused=True
            )
        return optimizer

    def _train_epoch(self, train_data: Any, epoch_idx: int, *args: Any, **options: Any) -> Any:
        self.seed_epoch(epoch_idx, train_data)
        if not isinstance(train_data, WindowLoader):
            return super()._train_epoch(train_data, epoch_idx, *args, **options)
        train_data.set_epoch(epoch_idx)
        span = self.model.settings.averaging_epochs * len(train_data)
        with averaged(list(self.model.parameters()), self.model.live_weights, self.optimizer, span):
            return super()._train_epoch(train_data, epoch_idx, *args, **options)

    def _full_sort_batch_eval(self, batched_data: Any) -> tuple[Interaction, Tensor, Tensor, Tensor]:
        if not ranks_next_item(self.config):
            return super()._full_sort_batch_eval(batched_data)
        rows, excluded, row, targets = batched_data
        _, scores, _, _ = super()._full_sort_batch_eval((rows, None, row, targets))
        if scores.amax().isnan():
            raise diverged(self, "Some scores are NaN")
        # Candidates stay above the excluded items, and leave room for a tie to be broken.
        limit = torch.finfo(scores.dtype).max / 2
        scores.clamp_(-limit, limit).masked_fill_(excluded.to(scores.device), -torch.inf)
        # Lowered by the least possible amount, the target loses every tie.
        own = scores[row, targets]
        scores[row, targets] = own.nextafter(torch.full_like(own, -torch.inf))
        # RecBole takes the top k even of fewer items.
        missing = max(self.config["topk"]) - scores.shape[1]
        return rows, pad(scores, (0, missing), value=-torch.inf) if missing > 0 else scores, row, targets
