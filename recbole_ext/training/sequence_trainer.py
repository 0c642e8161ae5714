"""RecBole's trainer, for models that only rank."""

from typing import Any

from recbole_ext.data.window_loader import WindowLoader
from recbole_ext.layers.averaging import averaged
from recbole_ext.training.ranking_trainer import RankingTrainer


class SequenceTrainer(RankingTrainer):
    def _train_epoch(self, train_data: Any, epoch_idx: int, *args: Any, **options: Any) -> Any:
        self.seed_epoch(epoch_idx, train_data)
        if not isinstance(train_data, WindowLoader):
            return super()._train_epoch(train_data, epoch_idx, *args, **options)
        train_data.set_epoch(epoch_idx)
        span = self.model.settings.averaging_epochs * len(train_data)
        with averaged(list(self.model.parameters()), self.model.live_weights, self.optimizer, span):
            return super()._train_epoch(train_data, epoch_idx, *args, **options)
