"""Making one call of an operation, whatever protocol carried it."""

from firedrill.model.errors import NOT_IMPLEMENTED, Problem, did_you_mean, problem
from firedrill.model.evidence import Call, Entry, FaultEntry, OperationEntry, Outcome
from firedrill.model.names import KeyUse, OperationRef, Status
from firedrill.model.scenario import ReturnError, ReturnValue
from firedrill.model.values import Json, JsonObject, NotJsonError, canonical, copy, equal
from firedrill.tools.context import InvalidArguments, ToolFailure
from firedrill.tools.contract import OperationContract
from firedrill.tools.schemas import issues_text
from firedrill.tools.tracebacks import user_traceback
from firedrill.world.context import HandlerContext
from firedrill.world.dispatch import ToolDefect, dispatch
from firedrill.world.faults import ArmedFault
from firedrill.world.transaction import Transaction
from firedrill.world.world import SimulatedWorld

BUDGET_EXCEEDED = "world.TOOL_CALL_BUDGET_EXCEEDED"
_UNDECIDED = Outcome("tool_error")


class CallRefused(Exception):
    """Ends a call without doing what it asked. `kept` holds what the refusal itself leaves, such as a failed charge."""

    def __init__(self, status: Status, error: Problem, *evidence: Entry, kept: Transaction | None = None) -> None:
        self.kept = kept
        self.status = status
        self.error = error
        self.evidence = evidence


def make_call(
    world: SimulatedWorld,
    actor_id: str,
    operation: OperationRef,
    arguments: JsonObject,
    key: str | None = None,
    unreadable: Problem | None = None,
    interaction_id: str | None = None,
) -> list[Entry]:
    """Make a call with canonical arguments, and return what it journalled, its own entry first.

    `unreadable` is why the call's request made no sense, if it did not. `interaction_id` is for when several are open.
    """
    pipeline = CallPipeline(world, actor_id, operation, arguments, key)
    if interaction_id:
        pipeline.entry.interaction_id = interaction_id
    world.abort_call = pipeline.abort
    entries = pipeline.run(unreadable)
    world.abort_call = None
    return entries


class CallPipeline:
    """Takes one call from admission to its entry in the journal."""

    def __init__(
        self, world: SimulatedWorld, actor_id: str, operation: OperationRef, arguments: JsonObject, key: str | None
    ) -> None:
        self.world = world
        world.calls += 1
        correlation_id = world.journal.next_correlation_id
        self.call = Call(
            f"call_{world.calls:06d}", correlation_id, operation, f"actor_bound-{actor_id}", arguments, key
        )
        use: KeyUse = "not_requested" if key is None else "not_recorded"
        self.entry = OperationEntry(self.call, actor_id, _UNDECIDED, use, False, world.interaction_id, world.wall_ms())

    def run(self, unreadable: Problem | None = None) -> list[Entry]:
        self.entry.unreadable = unreadable is not None
        try:
            operation = self._admit(unreadable)
            return self._replay() or self._perform(operation)
        except CallRefused as refusal:
            return self._refuse(refusal)
        except ToolDefect as defect:
            return self._fail_with(defect)

    def abort(self, error: Problem) -> None:
        self._fail_with(ToolDefect(error))

    def _refuse(self, refusal: CallRefused) -> list[Entry]:
        entry = self.entry
        entry.outcome = self._failure(refusal.status, refusal.error)
        if self.world.receipts.is_remembered(entry, refusal.error.code):
            self._remember(entry.outcome)
        if refusal.kept:
            return refusal.kept.commit(entry)
        return self.world.record(entry, *refusal.evidence)

    def _fail_with(self, defect: ToolDefect) -> list[Entry]:
        self.entry.tool_defect = defect.trace
        self.entry.outcome = self._failure("tool_error", defect.error)
        return self.world.record(self.entry, *filter(None, [defect.entry]))

    def _admit(self, unreadable: Problem | None) -> OperationContract:
        world = self.world
        call = self.call
        actor_id = self.entry.actor_id
        if world.calls > world.max_tool_calls:
            message = f"This is call {world.calls}, and maxToolCalls is {world.max_tool_calls}."
            raise CallRefused("tool_error", problem(BUDGET_EXCEEDED, message))
        operation = world.operation(call.operation)
        if operation is None:
            known = (operation.name for tool in world.tools.values() for operation in tool.operations.values())
            message = f"There is no operation {call.operation}. {did_you_mean(str(call.operation), known) or ''}"
            raise CallRefused("unsupported", problem("world.OPERATION_UNSUPPORTED", message.strip()))
        if unreadable:
            raise CallRefused("invalid", unreadable)
        if not operation.input.accepts(call.arguments):
            issues = operation.input.issues(call.arguments)
            message = f"The arguments of {operation.name} are invalid: {issues_text(issues)}"
            raise CallRefused("invalid", problem("framework.INVALID_OPERATION_INPUT", message, issues=issues))
        self._check_key(operation)
        if actor_id not in world.actors:
            raise CallRefused("denied", problem("world.ACTOR_NOT_FOUND", f'This world has no actor "{actor_id}".'))
        if operation.name not in world.actors[actor_id].granted_names:
            message = f'The actor "{actor_id}" has no grant for {operation.name}.'
            raise CallRefused("denied", problem("world.OPERATION_DENIED", message))
        return operation

    def _check_key(self, operation: OperationContract) -> None:
        mode = operation.declared.idempotency
        keyed = self.call.idempotency_key is not None
        if mode == "required" and not keyed:
            message = f"{operation.name} needs an idempotency key."
            raise CallRefused("invalid", problem("framework.IDEMPOTENCY_REQUIRED", message))
        if mode == "none" and keyed:
            message = f"{operation.name} takes no idempotency key."
            raise CallRefused("invalid", problem("framework.IDEMPOTENCY_NOT_SUPPORTED", message))

    def _replay(self) -> list[Entry] | None:
        if self.call.idempotency_key is None:
            return None
        receipt = self.world.receipts.find(self.entry, self.world.now_us)
        if receipt is None:
            return None
        if receipt.operation != self.call.operation:
            message = f"This idempotency key was already used for {receipt.operation}."
            raise CallRefused("invalid", problem("world.IDEMPOTENCY_CONFLICT", message))
        if not equal(receipt.arguments, self.call.arguments):
            message = "This idempotency key was already used with other arguments."
            raise CallRefused("invalid", problem("world.IDEMPOTENCY_CONFLICT", message))
        self.entry.outcome = receipt.outcome
        self.entry.replayed_from_sequence = receipt.sequence
        self.entry.idempotency = "replayed"
        return self.world.record(self.entry)

    def _perform(self, operation: OperationContract) -> list[Entry]:
        world = self.world
        entry = self.entry
        transaction = Transaction(world, world.actors[entry.actor_id])
        if override := world.overrides.spend(operation.name, entry.actor_id, self.call.arguments):
            rule, entry.tool_override = override
            if isinstance(answer := rule.outcome, ReturnError):
                raise CallRefused(
                    "tool_error", problem(f"tool.{answer.code}", answer.message, retryable=answer.retryable)
                )
            if isinstance(answer, ReturnValue):
                return self._commit(transaction, answer.value, None)
        fault = world.faults.choose(operation.ref.package_id, operation.ref.operation_id)
        if fault and not fault.strikes_after_commit:
            raise CallRefused("tool_error", *self._fire(fault))
        value = _valid_output(self._handle(operation, transaction), operation)
        dispatch(transaction)
        entry.committed = True
        return self._commit(transaction, value, fault)

    def _handle(self, operation: OperationContract, transaction: Transaction) -> Json:
        package_id = operation.ref.package_id
        operation_id = operation.ref.operation_id
        source = {"kind": "operation", "operationId": operation_id}
        context = HandlerContext(transaction, self.world.tools[package_id], source)
        arguments = copy(self.call.arguments)
        try:
            return self.world.tool_host.run(package_id, operation.name, "operation", operation_id, arguments, context)
        except ToolFailure as failure:
            raise _declared_failure(failure, operation, transaction) from None
        except InvalidArguments as error:
            message = f"The arguments of {operation.name} are invalid: {error}"
            raise CallRefused("invalid", problem("framework.INVALID_OPERATION_INPUT", message)) from None
        except NotImplementedError as error:
            message = f"{operation.name} is not implemented. {error}".strip()
            raise ToolDefect(problem(NOT_IMPLEMENTED, message), user_traceback(error)) from None
        except Exception as error:
            raise ToolDefect.of(error, "world.TOOL_HANDLER_CRASH", operation.name) from None

    def _commit(self, transaction: Transaction, value: Json, fault: ArmedFault | None) -> list[Entry]:
        entry = self.entry
        stored = entry.outcome = Outcome("ok", value)
        if fault:
            error, evidence = self._fire(fault)
            transaction.effects.append(evidence)
            entry.outcome = self._failure("tool_error", error)
            if fault.timing == "after_commit":  # only a lost reply leaves the success for a retry to find
                stored = entry.outcome
        self._remember(stored)
        return transaction.commit(entry)

    def _remember(self, outcome: Outcome) -> None:
        world = self.world
        if self.call.idempotency_key is not None:
            self.entry.idempotency = "recorded"
            world.receipts.keep(self.entry, outcome, world.journal.next_sequence, world.now_us)

    def _fire(self, fault: ArmedFault) -> tuple[Problem, FaultEntry]:
        fault.fired += 1
        error = problem(f"tool.{fault.error.code}", fault.error.message, retryable=fault.error.retryable)
        return error, FaultEntry(fault.package_id, fault.id, self.call.operation, fault.timing, fault.error.code)

    def _failure(self, status: Status, error: Problem) -> Outcome:
        error.correlation_id = self.call.correlation_id
        return Outcome(status, error=error)


def _declared_failure(failure: ToolFailure, operation: OperationContract, transaction: Transaction) -> Exception:
    if failure.code not in operation.declared.declared_errors:
        message = f"{operation.name} failed with {failure.code}, which is not among its declared errors. Declare it."
        return ToolDefect(problem("world.UNDECLARED_TOOL_ERROR", message), user_traceback(failure))
    try:
        details = canonical(failure.details)
    except NotJsonError as error:
        return ToolDefect.of(error, "world.TOOL_HANDLER_CRASH", operation.name)
    refusal = problem(f"tool.{failure.code}", str(failure.message), retryable=bool(failure.retryable), details=details)
    if not failure.keep:
        return CallRefused("tool_error", refusal)
    dispatch(transaction)
    return CallRefused("tool_error", refusal, kept=transaction)


def _valid_output(result: object, operation: OperationContract) -> Json:
    try:
        value = canonical(result)
    except NotJsonError as error:
        reason = f"is not JSON: {error}"
    else:
        if operation.output.accepts(value):
            return value
        reason = f"does not fit its schema: {issues_text(operation.output.issues(value))}"
    raise ToolDefect(problem("world.INVALID_TOOL_OUTPUT", f"The result of {operation.name} {reason}"))
