/**
 * A sandbox's seccomp filter, as the classic BPF program that `bwrap --seccomp` reads. It closes what namespaces do not:
 *
 *   keyrings           a task would inherit those of the node's login, with any Kerberos tickets in them
 *   user namespaces    in one of its own, a task could mount file systems and reach much more of the kernel
 *   CPU affinity       a task could leave the CPUs that it was given, itself or through io_uring's threads
 *   priorities         those of a kept sandbox's launcher that /proc does not show would pass to the next task
 */

interface Abi {
  /** AUDIT_ARCH_* */
  id: number
  /** add_key, request_key and keyctl */
  keys: number[]
  clone: number
  unshare: number
  setAffinity: number
  /** ioprio_set and sched_setattr */
  priorities: [disk: number, cpu: number]
}

const GENERIC = {
  keys: [217, 218, 219],
  clone: 220,
  unshare: 97,
  setAffinity: 122,
  priorities: [30, 274],
} satisfies Omit<Abi, 'id'>

/** All are little-endian. A program of any other kind gets no system call at all. */
const ABIS: Record<string, Abi> = {
  x86_64: { id: 0xc000003e, keys: [248, 249, 250], clone: 56, unshare: 272, setAffinity: 203, priorities: [251, 314] },
  i386: { id: 0x40000003, keys: [286, 287, 288], clone: 120, unshare: 310, setAffinity: 241, priorities: [289, 351] },
  aarch64: { id: 0xc00000b7, ...GENERIC },
  arm: { id: 0x40000028, keys: [309, 310, 311], clone: 120, unshare: 337, setAffinity: 241, priorities: [314, 380] },
  ppc64le: {
    id: 0xc0000015,
    keys: [269, 270, 271],
    clone: 120,
    unshare: 282,
    setAffinity: 222,
    priorities: [273, 355],
  },
  riscv64: { id: 0xc00000f3, ...GENERIC },
}
const IO_URING_SETUP = 425
/** A filter cannot read its flags. The C library falls back to `clone`. */
const CLONE3 = 435
/** Under x86_64, this bit selects a second table of the same calls. */
const X32_BIT = 0x40000000
const CLONE_NEWUSER = 0x10000000
const IOPRIO_WHO_PROCESS = 1
const FIRST_PROCESS = 1

const OPERATION = { load: 0x20, jumpIfEqual: 0x15, jumpIfAnyBit: 0x45, answer: 0x06 }
/** Offsets in `struct seccomp_data`. */
const FIELD = { call: 0, abi: 4, firstArgument: 16, secondArgument: 24 }
const ALLOW = 0x7fff0000
const ERRNO = 0x00050000
const NOT_PERMITTED = ERRNO | 1
const NO_SUCH_CALL = ERRNO | 38
/** MPI and OpenMP bind their threads, and some give up if that fails. */
const FEIGN_SUCCESS = ERRNO | 0

type Instruction = [operation: number, skipIfTrue: number, skipIfFalse: number, operand: number]

const load = (field: number): Instruction => [OPERATION.load, 0, 0, field]
const answer = (action: number): Instruction => [OPERATION.answer, 0, 0, action]
const ifEqual = (value: number, ...body: Instruction[]): Instruction[] => [
  [OPERATION.jumpIfEqual, 0, body.length, value],
  ...body,
]
const ifAnyBit = (bits: number, then: Instruction): Instruction[] => [[OPERATION.jumpIfAnyBit, 0, 1, bits], then]

function rulesFor({ id, keys, clone, unshare, setAffinity, priorities: [disk, cpu] }: Abi): Instruction[] {
  const unlessFirst = (field: number): Instruction[] => [
    load(field),
    ...ifEqual(FIRST_PROCESS, answer(NOT_PERMITTED)),
    answer(ALLOW),
  ]
  const ofOneProcess = ifEqual(IOPRIO_WHO_PROCESS, ...unlessFirst(FIELD.secondArgument))
  const unlessNewUser = [load(FIELD.firstArgument), ...ifAnyBit(CLONE_NEWUSER, answer(NOT_PERMITTED)), answer(ALLOW)]
  return ifEqual(
    id,
    load(FIELD.call),
    ...ifAnyBit(X32_BIT, answer(NO_SUCH_CALL)),
    ...[...keys, IO_URING_SETUP, CLONE3].flatMap((call) => ifEqual(call, answer(NO_SUCH_CALL))),
    ...ifEqual(setAffinity, answer(FEIGN_SUCCESS)),
    ...ifEqual(disk, load(FIELD.firstArgument), ...ofOneProcess, answer(FEIGN_SUCCESS)),
    ...ifEqual(cpu, ...unlessFirst(FIELD.firstArgument)),
    ...[clone, unshare].flatMap((call) => ifEqual(call, ...unlessNewUser)),
    answer(ALLOW),
  )
}

function encode([operation, skipIfTrue, skipIfFalse, operand]: Instruction): Buffer {
  const bytes = Buffer.from([operation, 0, skipIfTrue, skipIfFalse, 0, 0, 0, 0])
  bytes.writeUInt32LE(operand, 4)
  return bytes
}

export const SYSCALL_FILTER: Buffer = Buffer.concat(
  [load(FIELD.abi), ...Object.values(ABIS).flatMap(rulesFor), answer(NO_SUCH_CALL)].map(encode),
)
