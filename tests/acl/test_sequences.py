"""Random call sequences, right and wrong, against a model that does everything at once."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, initialize, multiple, rule

from cann_ops import acl
from tests.acl.calls import INVALID

SIZE = 32
KIND = acl.ACL_MEMCPY_DEFAULT
starts = st.integers(0, SIZE - 1)
counts = st.integers(1, SIZE // 2)


@dataclass(eq=False)
class Model:
    """What the calls should know of one handle: its content, and whether it may be used."""

    handle: object
    content: object = None
    live: bool = True
    repeatable: bool = False


class Program(RuleBasedStateMachine):
    blocks, streams, tensors, executors = map(Bundle, ["block", "stream", "tensor", "executor"])

    def __init__(self):
        super().__init__()
        assert acl.aclrtSetDevice(0) == 0
        self.memory = []
        self.created_streams = []
        self.busy = None

    def teardown(self):
        assert acl.aclrtResetDevice(0) == 0
        for block in self.memory:
            model, actual = block.content
            assert actual.tobytes() == model.tobytes()

    def switch_to(self, stream):
        """Wait unless the next work follows the last in one queue, as a program has to."""
        if self.busy not in (None, stream) and self.busy.live:
            assert acl.aclrtSynchronizeStream(self.busy.handle) == 0
        self.busy = stream

    @initialize(target=streams)
    def default_stream(self):
        return Model(None)

    @initialize(target=tensors)
    def first_tensors(self):
        return multiple(*(self.create_tensor(self.malloc(), 0, n, 1, 0) for n in (2, 2, 4)))

    @rule(target=streams)
    def create_stream(self):
        self.created_streams.append(Model(acl.aclrtCreateStream()[0]))
        return self.created_streams[-1]

    @rule(stream=streams)
    def destroy_stream(self, stream):
        if stream.handle is None:
            assert acl.aclrtDestroyStream(None) == 100000
        else:
            assert acl.aclrtDestroyStream(stream.handle) == (0 if stream.live else 107003)
            stream.live = False

    @rule(stream=streams)
    def synchronize(self, stream):
        assert acl.aclrtSynchronizeStream(stream.handle) == (0 if stream.live else 107003)

    @rule(target=blocks)
    def malloc(self):
        address, _ = acl.aclrtMalloc(SIZE, 0)
        model = np.random.default_rng(len(self.memory)).integers(0, 256, SIZE, np.uint8)
        assert acl.aclrtMemcpy(address, SIZE, model, SIZE, KIND) == 0
        # This view shows the bytes even after a free, and keeps their address from reuse.
        actual = acl.aclCreateTensor([SIZE], acl.ACL_UINT8, None, 0, 2, None, address).numpy()
        self.memory.append(Model(address, (model, actual)))
        return self.memory[-1]

    @rule(block=blocks, start=st.sampled_from([0, 1]))
    def free(self, block, start):
        good = block.live and start == 0
        assert acl.aclrtFree(block.handle + start) == (0 if good else 107000)
        block.live &= not good

    @rule(block=blocks, start=starts, count=counts, value=st.integers(0, 255))
    def memset(self, block, start, count, value):
        self.switch_to(None)
        good = block.live and start + count <= SIZE
        assert acl.aclrtMemset(block.handle + start, SIZE, value, count) == (0 if good else 107000)
        if good:
            block.content[0][start : start + count] = value

    @rule(dst=blocks, to=starts, src=blocks, at=starts, count=counts, stream=st.none() | streams)
    def memcpy(self, dst, to, src, at, count, stream):
        self.switch_to(stream)
        arguments = dst.handle + to, SIZE, src.handle + at, count, KIND
        if stream is None:
            status = acl.aclrtMemcpy(*arguments)
        else:
            status = acl.aclrtMemcpyAsync(*arguments, stream.handle)
        if not (dst.live and src.live and max(to, at) + count <= SIZE):
            assert status == 107000
        elif stream and not stream.live:
            assert status == 107003
        else:
            assert status == 0
            dst.content[0][to : to + count] = src.content[0][at : at + count].copy()

    @rule(
        target=tensors,
        block=blocks,
        start=st.integers(0, 3),
        length=st.sampled_from([2, 4]),
        stride=st.sampled_from([1, 3, -1, -2]),
        offset=st.integers(0, 12),
    )
    def create_tensor(self, block, start, length, stride, offset):
        tensor = acl.aclCreateTensor(
            [length], acl.ACL_INT16, [stride], offset, 2, None, block.handle + start
        )
        indices = offset + stride * np.arange(length)
        capacity = (SIZE - start) // 2
        if not (block.live and indices.min() >= 0 and indices.max() < capacity):
            assert tensor is None
            return multiple()
        elements = block.content[0][start : start + 2 * capacity].view(np.int16)
        return Model(tensor, (block, elements, indices))

    @rule(tensor=tensors)
    def destroy_tensor(self, tensor):
        assert acl.aclDestroyTensor(tensor.handle) == (0 if tensor.live else INVALID)
        tensor.live = False

    @rule(target=executors, x=tensors, y=tensors, block=blocks, stride=st.sampled_from([1, -2]))
    def plan(self, x, y, block, stride):
        """Plan a concatenation that is right if it makes four or six elements."""
        needed = len(x.content[2]) + len(y.content[2])
        z = self.create_tensor(block, 0, min(needed, 6), stride, 10)
        if not isinstance(z, Model):
            return multiple()
        size, executor, status = acl.aclnnPackV2GetWorkspaceSize(x.handle, y.handle, 0, z.handle)
        assert status == (0 if x.live and y.live and needed <= 6 else INVALID)
        return multiple() if status else Model(executor, (size, x, y, z))

    @rule(executor=executors)
    def make_repeatable(self, executor):
        status = acl.aclSetAclOpExecutorRepeatable(executor.handle)
        assert status == (0 if executor.live else INVALID)
        executor.repeatable = True

    @rule(executor=executors)
    def destroy_executor(self, executor):
        assert acl.aclDestroyAclOpExecutor(executor.handle) == (0 if executor.live else INVALID)
        executor.live = False

    @rule(executor=executors, stream=streams)
    def launch(self, executor, stream):
        self.switch_to(stream)
        size, *tensors = executor.content
        blocks, elements, indices = zip(*(tensor.content for tensor in tensors), strict=True)
        status = acl.aclnnPackV2(bytearray(size), size, executor.handle, stream.handle)
        if executor.live and not stream.live:
            assert status == 361001
        elif not executor.live or not all(block.live for block in blocks):
            assert status == INVALID
        else:
            assert status == 0
            elements[2][indices[2]] = np.append(elements[0][indices[0]], elements[1][indices[1]])
            executor.live = executor.repeatable

    @rule(x=tensors, y=tensors, block=blocks, stream=streams, target=executors)
    def plan_and_launch(self, x, y, block, stream):
        executor = self.plan(x, y, block, 1)
        if isinstance(executor, Model):
            self.launch(executor, stream)
        return executor

    @rule(really=st.integers(0, 3))
    def reset_device(self, really):
        """Seldom, since it ends the use of nearly every handle."""
        if really == 3:
            assert acl.aclrtResetDevice(0) == acl.aclrtSetDevice(0) == 0
            for model in self.memory + self.created_streams:
                model.live = False


TestProgram = Program.TestCase
