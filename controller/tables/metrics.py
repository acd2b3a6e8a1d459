"""Draws jobs side by side, with their values and one metric."""

from controller.tables.layout import BOLD, DIM, PLAIN, RED, YELLOW, Cell, Page
from node_agent.protocol.metrics import Score, Scores


def draw(page: Page, found: Scores) -> None:
    keys = list(dict.fromkeys(key for score in found.scores for key in score.values))
    has_several_nodes = len({score.node for score in found.scores}) > 1
    rows: list[list[Cell]] = [
        [
            (score.session, PLAIN),
            (score.node if has_several_nodes else "", PLAIN),
            (score.state, RED if score.state in ("failed", "orphaned") else PLAIN),
            *((score.values.get(key, ""), PLAIN) for key in keys),
            _number(score),
        ]
        for score in found.scores
    ]
    page.table(["SESSION", "NODE", "STATE", *keys, found.metric], rows)
    if not any(score.text for score in found.scores):
        page.line((f"No log has a number after {found.metric} yet.", DIM))


def _number(score: Score) -> Cell:
    if score.problem:
        return score.problem, YELLOW
    return (score.text, BOLD) if score.text else ("-", DIM)
