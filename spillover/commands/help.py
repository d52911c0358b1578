"""`--help`, written out so that it answers without importing torch. A test holds it to the
real flags."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple


class Flag(NamedTuple):
    spelling: str
    """With an example value."""
    meaning: str
    default: object = None
    """Shown unless it is None."""


class Page(NamedTuple):
    summary: str
    example: str
    flags: list[Flag]
    more: str = ""


_ROOT = Flag("--data.root DIR", "A folder of images or a labels CSV; without it, 20 sample photos.")
_LIMIT = Flag("--data.limit N", "Use only this many images.")
_SIZE = Flag("--data.size N", "The working resolution; by default the model's.")
_BATCH = Flag("--data.batch_size N", "Images in a batch, in each process.")
_OUTPUT = Flag(
    "--output DIR", "The run folder. With the same one, a command continues where it stopped."
)
_CONFIG = Flag("--config NAME", "A YAML file or a preset. Several stack, and flags after them win.")
_DEVICES = Flag(
    "--trainer.devices N", "How many processes share the work; by default one for each GPU."
)
_PRECISION = Flag(
    "--trainer.precision 32-true", "Or bf16-mixed, the default where the hardware has it."
)
_SEED = Flag("--seed_everything N", "The seed.", 0)
_EPSILON = Flag("--model.epsilon N", "The largest change to a pixel, in levels of 255.", 16)
_TARGETS = Flag("--model.targets '[fig,150]'", "Target classes by name or index; all; or data.")
_VICTIMS = Flag("--model.victims '[A,B]'", "The models that are scored.")
_ATTACKING = [
    Flag(
        "--model.attack NAME",
        "Such as spillover-plus, spillover-fast, spillover-targeted, sia or pgd.",
        "mumodig",
    ),
    Flag("--model.attack.steps N", "This or any other setting of the attack."),
    Flag("--model.surrogate MODEL", "The model that is attacked; by default ResNet-18."),
    _EPSILON,
    _TARGETS,
    Flag("--model.gradients N", "Hold the attack to this many gradients for each image."),
    Flag("--ckpt_path FILE", "Trained weights, with the --config that they were trained with."),
]
_RUNNING = [_OUTPUT, _CONFIG, _LIMIT, _SIZE, _BATCH, _DEVICES, _PRECISION, _SEED]
_ALL_SETTINGS = "--print_config shows every setting, and each is also a flag."
_MODELS = (
    "A MODEL is a timm name, transformers:NAME, clip:MODEL/WEIGHTS, a file or a mapping: "
    "see docs/models.md."
)

PAGES = {
    "audit": Page(
        "Measure how much accuracy a classifier keeps under attack.",
        "audit --model model.onnx --data.root photos",
        [
            Flag("--model MODEL", "The classifier, in any form, or its HTTP endpoint."),
            _ROOT,
            Flag("--epsilons '[2,4]'", "The budgets, in levels of 255.", [2, 4, 8, 16]),
            Flag(
                "--require '{4: 50}'",
                "Exit with status 3 if the worst case keeps less accuracy than this.",
            ),
            Flag("--defenses '[jpeg]'", "Also audit the model behind each."),
            Flag(
                "--surrogates+ MODEL", "Add a public model to those that the transfer attack uses."
            ),
            Flag("--attacks+ NAME", "Add a transfer attack."),
            *_RUNNING,
        ],
        f"{_MODELS} {_ALL_SETTINGS}",
    ),
    "test": Page(
        "Attack each image once, score every victim, and write a report.",
        "test --data.root photos --model.attack spillover-plus",
        [
            _ROOT,
            _VICTIMS,
            Flag("--model.defenses '[jpeg]'", "Each is also scored in front of every victim."),
            *_ATTACKING,
            Flag("--data.adversarial DIR", "Score these files instead of attacking."),
            *_RUNNING,
        ],
        f"{_MODELS} {_ALL_SETTINGS}",
    ),
    "predict": Page(
        "Write adversarial images as PNG files.",
        "predict --data.root photos --output adversarial",
        [_ROOT, *_ATTACKING, *_RUNNING],
        f"{_MODELS} {_ALL_SETTINGS}",
    ),
    "fit": Page(
        "Train Dual-Flow or a one-pass generator.",
        "fit --config one-pass-cpu.yaml --data.root photos --output run",
        [
            Flag(
                "--config NAME",
                "A preset, such as dualflow.yaml, one-pass-cpu.yaml or cgnc.yaml; or a file.",
            ),
            _ROOT,
            _OUTPUT,
            _TARGETS._replace(meaning="Target classes by name or index, or all."),
            Flag("--model.surrogate MODEL", "The model that training attacks."),
            _VICTIMS._replace(meaning="The models that validation scores."),
            _EPSILON,
            Flag("--model.learning_rate X", "The optimiser's rate."),
            Flag("--model.weights FILE", "Weights to fine-tune."),
            Flag("--trainer.max_steps N", "How many optimiser updates to make."),
            Flag("--data.total_batch_size N", "Images in a batch, over all the processes."),
            Flag("--checkpoint_every N", "Optimiser updates between saves."),
            Flag("--ckpt_path FILE", "Another folder's checkpoint to resume."),
            _DEVICES,
            _PRECISION,
            _SEED,
        ],
        f"{_ALL_SETTINGS} --model.help DualFlowModule describes a module's.",
    ),
    "table": Page(
        "Run surrogates × attacks × victims, and write Markdown, CSV, LaTeX and a plot.",
        "table --attacks '[sia,mumodig]' --gradients 70 --data.root photos",
        [
            Flag(
                "--attacks '[A,B]'",
                "The rows: short names, class paths, or keys of a config's methods.",
                ["mumodig"],
            ),
            Flag("--surrogates '[A,B]'", "A block of rows for each.", ["RN-18"]),
            Flag("--victims '[A,B]'", "The columns.", ["RN-18", "DN-121", "ViT-B", "Swin-T"]),
            Flag("--defenses '[jpeg]'", "Each adds every column again, behind that defence."),
            _ROOT,
            Flag("--gradients N", "Hold every attack to this many gradients for each image."),
            Flag("--seeds N", "Repeat every row, and give the mean and its spread.", 1),
            Flag("--baseline NAME", "Compare the other rows with this one, by a paired test."),
            Flag("--parameter model.epsilon", "A flag to sweep."),
            Flag("--sweep '[4,8]'", "Its values, with a row for each."),
            Flag("--config NAME", "A file or a preset, such as paper/mumodig-table2."),
            Flag("--models '{A: m.onnx}'", "Names for your own models."),
            Flag(
                "--weights '{S/M: FILE}'",
                "Trained weights for a surrogate and method, instead of training.",
            ),
            Flag("--save_images false", "Keep no images, so that a new column needs a new attack."),
            Flag(
                "--output DIR",
                "The folder. Work that is already in it is used again.",
                "runs/tables",
            ),
            Flag("--name NAME", "The stem of the table's files.", "table"),
        ],
        "Any --model.*, --data.* or --trainer.* flag goes to the runs, "
        "and --fit.FLAG to training alone. "
        "docs/tables.md describes configs.",
    ),
    "compare": Page(
        "Compare finished test runs with the first, by a paired test.",
        "compare runs/mim runs/mumodig",
        [Flag("--output DIR", "By default a new folder under runs/.")],
    ),
    "explain": Page(
        "Draw MuMoDIG's diagnostic pictures for your own images.",
        "explain --data.root photos",
        [
            _ROOT,
            Flag("--data.limit N", "How many images to draw.", 3),
            _SIZE,
            Flag("--surrogate MODEL", "The model that is attacked.", "RN-18"),
            Flag("--victim MODEL", "The model that is explained.", "DN-121"),
            Flag("--attacks '[A,B]'", "A column for each.", ["mig", "mumodig"]),
            Flag("--epsilon N", _EPSILON.meaning, 16),
            Flag("--output DIR", "By default a new folder under runs/."),
        ],
    ),
}


def print_help(words: Sequence[str]) -> bool:
    """Returns whether the words asked for it."""
    if words and not {"-h", "--help"} & set(words):
        return False
    if words and words[0] in PAGES:
        page = PAGES[words[0]]
        rows = [(flag.spelling, flag.meaning + _default(flag)) for flag in page.flags]
        lines = [page.summary, "", f"  spillover {page.example}", "", *_columns(rows)]
        print(*lines, *["", textwrap.fill(page.more, 100)] * bool(page.more), sep="\n")
    else:
        title = "Train and benchmark transferable adversarial attacks on image classifiers."
        rows = [(name, page.summary) for name, page in PAGES.items()]
        print(
            title,
            "",
            *_columns(rows),
            "",
            "spillover COMMAND --help lists a command's flags.",
            sep="\n",
        )
    return True


def _default(flag: Flag) -> str:
    shown = str(flag.default).replace("'", "").replace(", ", ",")
    return "" if flag.default is None else f" Default: {shown}."


def _columns(rows: list[tuple[str, str]]) -> list[str]:
    width = max(len(left) for left, _ in rows) + 4
    return [
        textwrap.fill(
            right, 100, initial_indent=f"  {left}".ljust(width), subsequent_indent=" " * width
        )
        for left, right in rows
    ]
