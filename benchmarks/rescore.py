"""Scores the checkpoint in saved/ under next-item-100, into sampled.json. Takes its settings as JSON."""

import json
import sys
from pathlib import Path

from pipeline import prepare

(checkpoint,) = Path("saved").glob("*.pth")
run = prepare(protocol="next-item-100", **json.loads(sys.argv[1]))
Path("sampled.json").write_text(json.dumps(run.trainer.evaluate(run.test, model_file=checkpoint)))
