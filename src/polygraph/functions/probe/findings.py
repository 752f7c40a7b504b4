"""From a proof to the finding that a report shows."""

from polygraph.core.evidence import CallFinding, CallWitness, Location, finding_id
from polygraph.functions.probe.certify import Proof
from polygraph.functions.probe.runner import HASH_SEED, Context
from polygraph.functions.probe.slicing import Piece
from polygraph.functions.source import syntax
from polygraph.functions.spec.specification import Specification

_LONGEST_SLICE = 30


def finding(context: Context, spec: Specification, proof: Proof, pieces: list[Piece]) -> CallFinding:
    failure, function, language = proof.failure, spec.function, context.language
    function.extra["is_lazy"] = function.extra.get("is_lazy") or failure.lazy
    function.extra["call_timeout"] = context.settings.call_timeout
    condition = None if failure.condition is None else spec.conditions.post[failure.condition]
    same_process = (
        [HASH_SEED] * 2 if failure.kind == "determinism" and getattr(language, "has_hash_seeds", False) else []
    )
    witness = CallWitness(
        call=language.show_call(function, proof.arguments),
        arguments=proof.arguments,
        exception=failure.exception,
        condition=condition,
        result=failure.result,
        other=failure.other,
        seeds=proof.seeds or same_process,
    )
    witness.code = language.witness_code(function, spec.conditions, failure.kind, witness)
    location = _location(spec, proof, pieces)
    # The text of the line tells two crashes apart, and outlives edits elsewhere in the file.
    cause = (
        location.source if failure.key[-1] else "",
        failure.exception or "",
        condition or "",
        "seeds" * bool(proof.seeds),
    )
    home = context.target.module or (context.target.file.name if context.target.file else "")
    lines = {(str(piece.document.path), syntax.line(piece.node)): piece.document for piece in pieces[:_LONGEST_SLICE]}
    return CallFinding(
        finding_id(home, function.target.name, failure.kind, *cause),
        failure.kind,
        function.target.name,
        _message(context, spec, proof),
        location,
        witness,
        proof.certificate,
        [document.location(line) for (_, line), document in sorted(lines.items(), key=lambda pair: pair[0])],
    )


def _location(spec: Specification, proof: Proof, pieces: list[Piece]) -> Location:
    if proof.failure.kind == "crash" and proof.failure.frames:
        file, line = proof.failure.frames[-1]
        return spec.documents[file].location(line)
    if pieces:
        return pieces[0].document.location(syntax.line(pieces[0].node))
    return spec.document.location(spec.function.signature.line) if spec.function.signature.file else Location()


def _message(context: Context, spec: Specification, proof: Proof) -> str:
    failure = proof.failure

    def show(value: object) -> str:
        text = context.language.show(spec.function, value)
        return text if len(text) <= 120 else text[:117] + "..."

    if failure.kind == "timeout":
        return f"It did not return within {context.settings.call_timeout:g} s."
    if failure.kind == "nan":
        return f"It returns {show(failure.result)} from finite input."
    if failure.kind == "postcondition":
        return f"It returns {show(failure.result)}, and {failure.message}"
    if failure.kind == "determinism" and proof.seeds:
        first, second = proof.seeds
        return (
            f"It returns {show(failure.result)} with PYTHONHASHSEED={first}, and {show(failure.other)} with {second}."
        )
    if failure.kind == "determinism":
        return f"It returns {show(failure.result)}, and then {show(failure.other)} from the same call."
    return failure.message
