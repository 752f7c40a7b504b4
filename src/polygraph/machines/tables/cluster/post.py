"""A shard's dealings with the client and with other shards, inside a Dask worker.

Like Dask's own shuffle, it adds a handler to the worker's server and uses the worker's pool of connections. So states
go straight from worker to worker, under the cluster's own TLS if it has any, and make no tasks.
"""

import asyncio
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from polygraph.core.errors import describe

HANDLER = "polygraph_search"
_Result = TypeVar("_Result")
#: An answer has `bytes`, or else a `trouble`, which is `lost`, `memory` or `fault`, and its `cause`.
Answer = dict[str, Any]
#: This process's parts of searches, by search and worker.
POSTS: dict[tuple[str, str], "Post"] = {}


class Trouble(Exception):
    def __init__(self, kind: str, cause: str) -> None:
        super().__init__(kind, cause)
        self.kind, self.cause = kind, cause


def install(dask_worker: Any) -> None:
    async def handler(**message: Any) -> Answer:  # Dask wants a handler to have a name
        return await _handle(dask_worker, **message)

    dask_worker.handlers[HANDLER] = handler


def opened(answer: Answer | None) -> Any:
    """Dask answers None for a worker without the handler, which is one that has started again."""
    if answer is None or "trouble" in answer:
        raise Trouble(answer["trouble"], answer["cause"]) if answer else Trouble("lost", "a worker was restarted")
    return answer["bytes"]


async def _handle(worker: Any, search: str, request: str, data: bytes, peers: Any = None, number: int = 0) -> Answer:
    """With `peers`, the request is passed on to them all, since this worker's connections are already open."""
    try:
        if peers is not None:
            asked = (_ask(worker, peer, search, request, data) for peer in peers)
            return {"bytes": await asyncio.gather(*asked)}
        key = search, worker.address
        if request == "open":
            POSTS[key] = Post(worker, search, **json.loads(data))
        if (post := POSTS.get(key)) is None:
            raise Trouble("lost", f"the worker at {worker.address} no longer has its states")
        post.heard = time.monotonic()
        return {"bytes": await post.serve(request, data, number)}
    except Trouble as trouble:
        return {"trouble": trouble.kind, "cause": trouble.cause}
    except MemoryError:
        return {"trouble": "memory", "cause": worker.address}
    except Exception as error:
        return {"trouble": "fault", "cause": f"{describe(error)} (on the worker at {worker.address})"}


async def _ask(worker: Any, peer: str, search: str, request: str, data: bytes, number: int = 0) -> Any:
    if peer == worker.address:
        return opened(await _handle(worker, search, request, data, number=number))
    try:
        answer = await getattr(worker.rpc(peer), HANDLER)(search=search, request=request, data=data, number=number)
    except OSError:
        raise Trouble("lost", f"the worker at {worker.address} cannot reach the one at {peer}") from None
    return opened(answer)


class Post:
    def __init__(self, worker: Any, search: str, members: list[str], lease: float, **shape: Any) -> None:
        self.heard = time.monotonic()
        self._worker, self._search, self._members, self._lease, self._shape = worker, search, members, lease, shape
        self._place = members.index(worker.address)
        #: All work on the shard is done here, in turn, so that the worker goes on answering its scheduler.
        self._thread = ThreadPoolExecutor(1, "polygraph-search")
        self._exchanged = 0
        self._timer = asyncio.get_running_loop().call_later(lease, self._expire)

    def _expire(self) -> None:
        """A client that was killed says nothing more, and its states must not stay for ever."""
        left = self.heard + self._lease - time.monotonic()
        if left > 0:
            self._timer = asyncio.get_running_loop().call_later(left, self._expire)
        else:
            self._close()

    def _close(self) -> None:
        POSTS.pop((self._search, self._worker.address), None)
        self._timer.cancel()
        self._thread.submit(self.__dict__.pop, "_shard", None)  # even if a call to a lost peer still holds this post
        self._thread.shutdown(wait=False)

    async def _work(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        if POSTS.get((self._search, self._worker.address)) is not self:
            raise Trouble("lost", f"the worker at {self._worker.address} no longer has its states")
        return await asyncio.wrap_future(self._thread.submit(function, *arguments))

    async def _peer(self, place: int, request: str, number: int, data: bytes = b"") -> bytes:
        answer: bytes = await _ask(self._worker, self._members[place], self._search, request, data, number)
        self._exchanged += (len(data) + len(answer)) * (place != self._place)
        return answer

    def _open(self) -> None:
        from polygraph.machines.tables.cluster.shard import Shard  # loads LLVM, which is too slow for the event loop

        shape, place = self._shape, self._place
        limit, neighbours = shape["limits"][place], shape["neighbours"][place]
        self._shard = Shard(
            place, len(self._members), shape["stripe"], shape["trees"], limit, shape["bound"], neighbours
        )

    async def serve(self, request: str, data: bytes, number: int) -> bytes:
        match request:
            case "open":
                await self._work(self._open)
            case "close":
                self._close()
            case "renew":
                pass
            case "offer":
                return self._shard.offers[number]
            case "ruling":
                return self._shard.rulings[number]
            case "keep":
                await self._work(self._shard.keep, number, data)
            case "rule":
                return json.dumps(await self._rule(**json.loads(data))).encode()
            case "deal":
                return json.dumps(await self._deal(**json.loads(data))).encode()
            case _:
                return await self._work(self._alone, request, data)
        return b""

    def _alone(self, request: str, data: bytes) -> bytes:
        """A request that needs no other worker. It may bring additions to the tables."""
        shard, arguments = self._shard, json.loads(data)
        shard.learn(arguments.pop("additions", []))
        methods: dict[str, Callable[..., Any]] = {
            method.__name__: method for method in (shard.plant, shard.walk, shard.bits, shard.parents, shard.span)
        }
        answer = methods[request](**arguments)
        return answer if isinstance(answer, bytes) else json.dumps(answer).encode()

    async def _rule(self, order: list[int]) -> list[int]:
        offers = await asyncio.gather(*(self._peer(place, "offer", self._place) for place in order))
        return await self._work(self._shard.rule, offers, order)

    async def _deal(self, numbers: list[list[int]]) -> tuple[int, int]:
        """Gives the bytes exchanged since it last said, and the states that this worker owns."""
        first, last = numbers[self._place]
        if first < last:
            owners = range(len(self._members))
            rulings = await asyncio.gather(*(self._peer(place, "ruling", self._place) for place in owners))
            stripes = await self._work(self._shard.deal, rulings, first, last)
            await asyncio.gather(*(self._peer(place, "keep", low, rows) for place, low, rows in stripes))
        exchanged, self._exchanged = self._exchanged, 0
        return exchanged, self._shard.seen.count
