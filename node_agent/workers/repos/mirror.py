"""Making the node's clone answer as the PM's does: the same tags, remotes and origin/HEAD.

The clone may be the user's own, so we only add to it, and change only the tags that we added.
"""

import os

from node_agent.protocol.repos import TRANSFER_SECONDS, Repo
from node_agent.protocol.trees import MissingPart, PmCheckout
from node_agent.system.store import durable
from node_agent.system.store.text import some_of
from node_agent.system.tools import git_bundle
from node_agent.system.tools.git import NO_HOOKS, Checkout, Git
from node_agent.workers.repos import clones


class _AddedTags(durable.Record):
    """Each entry is a tag's SHA, a space and its ref, as we set it."""

    tags: list[str] = []


def parse_tags(listing: bytes) -> dict[str, str]:
    """Return each tag's SHA, by its ref."""
    pairs = (line.partition(" ") for line in os.fsdecode(listing).split("\n"))
    return {ref: sha for sha, _, ref in pairs if ref.startswith("refs/tags/")}


def set_refs(git: Git, refs: dict[str, str | None]) -> str:
    """Set refs, deleting those given None. Return why that failed, or "" if it did not."""
    lines = (f"update {ref} {sha}\n" if sha else f"delete {ref}\n" for ref, sha in refs.items())
    done = git.attempt(*NO_HOOKS, "update-ref", "--stdin", stdin=os.fsencode("".join(lines)))
    return done.stderr_text if done.exit_code else ""


def match_tags(clone: Checkout, repo: Repo, pm: PmCheckout) -> MissingPart | list[str]:
    """Give the clone the PM's tags. Return what must be sent first, or else any warnings."""
    theirs = parse_tags(pm.tags)
    if parse_tags(clone.git.tags()) == theirs:
        return []
    with clones.locked(clone):
        ours = parse_tags(clone.git.tags())
        path = f"{clone.orchestration_dir}/added-tags.json"
        recorded = set((durable.read_record(path, _AddedTags) or _AddedTags()).tags)
        added = {ref for ref, sha in ours.items() if _entry(ref, sha) in recorded}
        different = {ref for ref in {*ours, *theirs} if ours.get(ref) != theirs.get(ref)}
        changes = {ref: theirs.get(ref) for ref in different if ref in added or ref not in ours}
        lacking = _lacking(clone.git, {sha for sha in changes.values() if sha})
        want = MissingPart("tags", [], sorted(lacking))
        if lacking and want.key not in pm.answers:
            want.have = [repo.start_sha, *git_bundle.recent_tips(clone.git)]
            return want
        problem = pm.answers.get(want.key, "")
        if changes := {ref: sha for ref, sha in changes.items() if sha not in lacking}:
            entries = [_entry(ref, ours[ref]) for ref in added]
            entries += [_entry(ref, sha) for ref, sha in changes.items() if sha]
            durable.write_json(path, _AddedTags(sorted(entries)))
            if failure := set_refs(clone.git, changes):
                changes, problem = {}, failure
    if not (different := different - changes.keys()):
        return []
    # A tag that only the node has does not change `git describe` unless it is in the history.
    matter = {*theirs, *parse_tags(clone.git.tags(merged_into=repo.start_sha))}
    if not (names := sorted(ref.removeprefix("refs/tags/") for ref in different & matter)):
        return []
    return [
        f"these tags differ from the PM's, and so may `git describe`: {some_of(names)}. "
        + (problem or f"Fetch them on the PM, or remove them with `git tag -d` in {clone.root}")
    ]


def match_remotes(clone: Checkout, repo: Repo, pm: PmCheckout) -> None:
    """Add the remotes that the clone lacks, and the refs under origin/ that a build asks for."""
    git, config = clone.git, clone.git.config()
    urls = {
        key: url
        for key, url in pm.config.items()
        if key.startswith("remote.") and key not in config and key != "remote.pm.url"
    }
    if urls:
        with clones.locked(clone):
            for key, url in urls.items():
                name = key.removeprefix("remote.").removesuffix(".url")
                refspec = f"+refs/heads/*:refs/remotes/{name}/*"
                git("config", "--replace-all", f"remote.{name}.fetch", refspec)
                git("config", "--", key, url)
    if "remote.origin.url" not in config:
        return
    base, head = f"refs/remotes/origin/{repo.base_branch}", "refs/remotes/origin/HEAD"
    if _should_take_pms_tip(git, repo, base):
        git(*NO_HOOKS, "update-ref", base, repo.base_sha)
    target = pm.origin_head or base
    if git.ask("symbolic-ref", "--quiet", head) != target and git.commit(target):
        git(*NO_HOOKS, "symbolic-ref", head, target)


def _should_take_pms_tip(git: Git, repo: Repo, ref: str) -> bool:
    """Return whether `ref`, the base branch under origin/, is to be set to the PM's commit."""
    if repo.git_source == "pm":
        return git.commit(ref) != repo.base_sha
    if repo.chosen_sha is None or (ours := git.commit(ref)) == repo.base_sha:
        return False
    # Neither machine has fetched for this spawn, so the node's may be the newer one.
    return git_bundle.is_whole(git, repo.base_sha) and (
        ours is None
        or git.attempt("merge-base", "--is-ancestor", ours, repo.base_sha).exit_code == 0
    )


def shape_warnings(clone: Checkout, pm: PmCheckout) -> list[str]:
    """Warn of a clone that has less history or fewer files than the PM's."""
    warnings = []
    if os.path.exists(f"{clone.common_dir}/shallow") and not pm.is_shallow:
        warnings.append(
            "the node's clone is shallow, so `git log` and `git describe` differ from the PM's. "
            f"Run `git fetch --unshallow` in {clone.root}"
        )
    has_patterns = os.path.exists(f"{clone.common_dir}/info/sparse-checkout")
    if has_patterns and clone.git.ask("config", "--bool", "core.sparseCheckout") == "true":
        warnings.append(
            "the node's clone has a sparse checkout, so the worker may lack files too. "
            f"Run `git sparse-checkout disable` in {clone.root}"
        )
    return warnings


def _entry(ref: str, sha: str) -> str:
    return f"{sha} {os.fsencode(ref).decode(errors='backslashreplace')}"


def _lacking(git: Git, shas: set[str]) -> set[str]:
    """Return those of the objects that are absent, or lack some of their history."""
    if not shas:
        return set()
    answers = git("cat-file", "--batch-check", stdin="\n".join(shas).encode()).splitlines()
    absent = {line.split()[0] for line in answers if line.endswith(" missing")}
    walk = ("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all")
    present = "".join(f"{sha}\n" for sha in shas - absent).encode()
    if git.attempt(*walk, stdin=present, timeout=TRANSFER_SECONDS).exit_code == 0:
        return absent
    return absent | {sha for sha in shas - absent if not git_bundle.is_whole(git, sha)}
