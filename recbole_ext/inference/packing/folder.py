"""Writes a packed folder: the model, the runtime's wheel, `requirements.txt` and a Dockerfile."""

from logging import getLogger
from pathlib import Path
from typing import NamedTuple

from recbole_ext.common.errors import DataError, RecboleExtError, SettingError
from recbole_ext.common.files import filling, make_writable, settle
from recbole_ext.inference.network import Network
from recbole_ext.inference.packing import wheel
from recbole_ext.inference.packing.requirements import THIS_PYTHON, dotted, requirements
from recbole_ext.inference.recommender import load
from recbole_ext.inference.saving import save
from recbole_ext.runtime.engine import Engine, open_compiled
from recbole_ext.runtime.folder import COMPILED, MANIFEST
from recbole_ext.runtime.forms import networks
from recbole_ext.training import compiling, kept
from recbole_ext.training.model_folder import Contents, manifest_of
from recbole_ext.training.results import SUMMARY, is_tested

REQUIREMENTS, DOCKERFILE = "requirements.txt", "Dockerfile"
_FIRST_LINE = "# Written by `recbole-ext pack`, which replaces this file when it packs again.\n"
_DOCKERFILE = """\
#
#   docker build -t recommender .
#   docker run -p 8000:8000 -e RECBOLE_EXT_TOKEN -u "$(id -u)" -v "$PWD/model:/srv/model" recommender
FROM python:{python}-slim
WORKDIR /srv
COPY requirements.txt {wheel} ./
RUN pip install --no-cache-dir -r requirements.txt \\
    && useradd --uid 10001 server \\
    && install -d -o server -g server model
# A new volume starts with this model. Posted events and kept versions stay out of the image.
COPY --chown=server:server model/model.json model/tensors-*.safetensors model/
VOLUME /srv/model
USER 10001
EXPOSE 8000
# On this address, the server starts only with a token in the variable RECBOLE_EXT_TOKEN.
ENTRYPOINT ["recbole-ext-serve", "model", "--host=0.0.0.0", "--port=8000"]
"""


class Packed(NamedTuple):
    description: str
    # Whether an environment that was installed from the folder's earlier pack is out of date.
    has_new_requirements: bool


def pack(model: Path, out: Path, force: bool = False) -> Packed:
    """`force` is that of `Recommender.save`."""
    _check_destination(out)
    loaded, folder = load(model), out / "model"
    contents = _compiled(loaded._network, model)
    make_writable(out, "--out")
    earlier = manifest_of(folder) if (out / SUMMARY).is_file() else None
    save(folder, loaded._network.scorer, contents, loaded._origin, force)
    engine, outdated = open_compiled(folder), [f"{wheel.NAME}-*.whl"]
    if earlier and kept.training_of(earlier) != kept.training_of(engine.data.manifest):
        # These are the results of a refit that is now replaced, and the next one would take their settings.
        outdated.append(SUMMARY)
    before = (out / REQUIREMENTS).read_bytes() if (out / REQUIREMENTS).is_file() else None
    with filling(out, outdated) as draft:
        name = wheel.write_wheel(draft).name
        # A rollback may bring back a model of another kind.
        has_network = any(map(_has_network, (folder, *kept.numbered(folder))))
        texts = {
            REQUIREMENTS: "\n".join([f"./{name}", *requirements(has_network), ""]),
            DOCKERFILE: _DOCKERFILE.format(python=dotted(THIS_PYTHON), wheel=name),
        }
        for file, text in texts.items():
            (draft / file).write_text(_FIRST_LINE + text, "utf-8", newline="\n")
    _warn_of_fixed_lists(engine)
    return Packed(engine.description, before not in (None, (out / REQUIREMENTS).read_bytes()))


def _check_destination(out: Path) -> None:
    settle(out)
    if is_tested(out):
        raise SettingError(f"{out} holds a tested run, whose model must stay as it is. Choose another --out.")
    if (out / MANIFEST).is_file():
        raise SettingError(f"{out} is a model's own folder. Name the folder above it, or another, in --out.")
    for path in (out / REQUIREMENTS, out / DOCKERFILE):
        if path.exists() and not path.read_bytes().startswith(_FIRST_LINE.rstrip().encode()):
            raise SettingError(
                f"{path} was not written by pack, and would be lost. Move it, or choose another --out."
            )


def _compiled(network: Network, path: Path) -> Contents:
    manifest, tensors = network.contents
    contents = Contents(manifest | {compiling.IS_PACKED: True}, tensors)
    if COMPILED in manifest:
        return contents
    try:
        if whole := compiling.compiled(contents, network.scorer):
            return whole
        cause = "the runtime has no form for it, and its network could not be exported to ONNX"
    except Exception as error:  # A user's class may do anything.
        cause = " ".join((str(error) if isinstance(error, RecboleExtError) else repr(error)).split())[:200]
    raise DataError(
        f"The {network.data.traits.label} model in {path} cannot be packed, because it cannot be compiled "
        f"({cause}). Serve it with `recbole-ext serve`, which has PyTorch, or pack another model."
    )


def _has_network(folder: Path) -> bool:
    facts = (manifest_of(folder) or {}).get(COMPILED, {})
    forms = (facts[role]["form"] for role in ("lists", "ratings") if facts.get(role))
    return any(form.partition(".")[0] == networks.__name__.rpartition(".")[2] for form in forms)


def _warn_of_fixed_lists(engine: Engine) -> None:
    traits = engine.data.traits
    takes_histories = traits.takes_new_users or traits.source_config is not None
    if takes_histories and engine.compiled and not engine.compiled.reads_histories:
        getLogger().warning(
            f"Without PyTorch, the lists of this {traits.label} model cannot follow new events. "
            "A packed server only hides those items from a known user, and refuses a history. "
            "For lists that follow them, use `recbole-ext serve`."
        )
