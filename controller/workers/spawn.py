"""One spawn on one node: filling in its options, and trying until it is answered."""

import os
from contextlib import ExitStack

from controller import config, repository
from controller.link.connection import Connection
from controller.state import ledger
from controller.state.operation_ids import Topic, operation_id
from controller.workers import spawn_defaults
from controller.workers.attempt import Attempt
from controller.workers.order import Order
from controller.workers.reservation import InFlightError
from node_agent.protocol import dispatch, each, identity
from node_agent.protocol.dispatch import (
    Spawned,
)
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.repos import (
    ROOT_MISSING,
    WRONG_REPOSITORY,
)
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.system.config.policy import backend_named


def spawn(
    connection: Connection, session: str, given: SpawnOptions, once_shown: ExitStack | None = None
) -> Spawned:
    """Start the worker, or return the one that the same order started before."""
    project = repository.require(given.local_project)
    name = connection.endpoint.name
    given.branch = given.branch or session
    given.each = each.as_text(given.each)
    if "backend" in given.each:
        given.each["backend"] = [backend_named(one) for one in given.each["backend"]]
    backend = spawn_defaults.first_backend(given.backend, given.each)
    _, given.backend = spawn_defaults.node_and_backend(name, backend, project)
    order = Order(session, spawn_defaults.with_settings(given, project, config.entry(name)), given)
    if not order.options.resume:
        return _spawn(connection, order, project, os.urandom(12).hex())
    # One order may resume a worker many times, so only a saved id tells a repeat from a new one.
    command = ("resume", order.session, *identity.spawn_choices(order.options))
    topic = Topic("resume", order.session)
    with operation_id(name, command, once_shown, topic) as saved_id:
        return _spawn(connection, order, project, saved_id)


def _spawn(
    connection: Connection, order: Order, project: repository.Repository, chosen_id: str
) -> Spawned:
    ledger.enrol(project.common_dir)
    may_provision = order.options.provision
    kind = Attempt
    if order.options.is_queued():
        from controller.workers.queued_spawn import QueuedAttempt

        kind = QueuedAttempt
    while True:
        attempt = kind(connection, order, project, chosen_id)
        try:
            return attempt.run()
        except InFlightError:
            continue
        except OrcaError as error:
            is_new = dispatch.NODE_DISABLED.matches(error) and attempt.name not in config.nodes()
            has_no_clone = ROOT_MISSING.matches(error) or WRONG_REPOSITORY.matches(error)
            if not (may_provision and (is_new or has_no_clone)):
                raise
        from controller.nodes.provision import provision

        may_provision = False
        provision(connection, local_project=project.root)
