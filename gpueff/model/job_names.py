"""What a job's name says of its work, once counters and seeds are taken out."""

import re

# What Slurm or a launcher calls a job that its user did not name, and names that say as little.
_GENERIC = re.compile(
    r"wrap|sbatch|srun|salloc|allocation|stdin|no-shell|_?s?interactive|interact|idev|sh_dev"
    r"|(ba|z|k|t?c|fi|da)?sh|i?python[\d.]*|r|rscript|julia|matlab|java|perl|env|time|timeout"
    r"|mpirun|mpiexec|torchrun|accelerate|deepspeed|uv|conda|singularity|apptainer|submitit"
    r"|jupyter(-?(lab|notebook|hub))?|spawner-jupyterhub|(vs)?code(-server)?|tmux|screen"
    r"|test|((slurm|s?batch|my|job)?[-_]?(job|script)|(job|script|run|submit)\.\w+|\.command\.run)"
    r"|(slurm|s?batch|job)[-_]?script\.\w+",
    re.IGNORECASE,
)
# The names that mktemp and Python's tempfile make up.
TEMPORARY = re.compile(r"tmp(\.[A-Za-z0-9]{10}|[a-z0-9_]{8})(\.\w+)?")
ON_DEMAND = re.compile(r"^(ondemand/|ood-)|(^|[/_-])(sys|dev|usr)[/_-](dashboard|myjobs)([/_-]|$)")

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
SNAKEMAKE_RUN = re.compile(rf"(^|_){UUID}$")  # As its Slurm executor names jobs.
_STAMPS = re.compile(
    r"(?<![a-z0-9])(?:"
    rf"{UUID}"
    r"|(?=[a-f]*\d+[a-f]+\d)[0-9a-f]{7,}"  # A hash.
    r"|\d{4}-?\d\d-?\d\dt[\d:-]+z?"
    r"|(?:seed[-_=: ]?|s)\d+"
    r")(?![a-z0-9])",
    re.IGNORECASE,
)
# A number, with the word before it and the letters after it.
_NUMBER = re.compile(
    r"(?<![a-z])(?P<word>[a-z]*)(?P<gap>[-_=:. ]?)(?P<number>\d+(?:\.\d+)*(?:e-?\d+)?)"
    r"(?P<unit>[a-z][a-z0-9]*)?",
    re.IGNORECASE,
)
# A number that is attached to one of these words counts runs. Any other is part of a name.
_COUNTED = re.compile(
    r"(seed|run|rep|replica|replicate|repeat|trial|try|attempt|fold|split|iter|iteration|round|job"
    r"|task|exp|experiment|part|chunk|shard|sample|case|sweep|sim|test|train|training|eval|id"
    r"|worker|frame|window)$",
    re.IGNORECASE,
)
# A number that stands apart counts runs, unless it follows one of these models or sizes.
_SIZED = re.compile(
    r"\w*(net|next|bert|gpt|former)|llama|qwen|gemma|phi|opt|esm|vgg|vit|yolo|swin|[blh]"
    r"|bs|batch|\w*size|dim|width|depth|layers?|heads|hidden|len|length|seq|ctx|context|res"
    r"|resolution|grid|atoms|n?gpus?|nodes?|cpus?|[tpd]p|fp|bf|int|bits?",
    re.IGNORECASE,
)
_SEPARATORS = "-_=:.,#/ "


def stem(name: str) -> str | None:
    """The name without counters and seeds; None if it does not tell one work from another."""
    if _GENERIC.fullmatch(name) or TEMPORARY.fullmatch(name) or ON_DEMAND.search(name):
        return None
    if SNAKEMAKE_RUN.search(name):  # One name for all rules.
        return None
    bare = without_counters(name)
    letters = sum(map(str.isalpha, bare))
    if letters == 1:  # Too little is left to say that n01 and n02 are the same work.
        return name
    return bare if letters and not _GENERIC.fullmatch(bare) else None


def without_counters(text: str) -> str:
    bare = _NUMBER.sub(_unless_counter, _STAMPS.sub("", text))
    bare = re.sub(r"\(\)|\[\]", "", bare)
    return re.sub(r"[-_=:., ]+(?=[-_=:., /])", "", bare).strip(_SEPARATORS)


def _unless_counter(match: re.Match[str]) -> str:
    word, number = match["word"], match["number"]
    if match["unit"] or _SIZED.fullmatch(word):
        return match[0]
    is_attached = word and not match["gap"]
    if is_attached and not _COUNTED.search(word) and not number.startswith("0"):
        return match[0]
    return word
