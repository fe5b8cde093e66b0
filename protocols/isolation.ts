/** How a site keeps the work of anyone but its owner apart, and what it allows such work. See docs/isolation.md. */
import { z } from 'zod'
import { notation, PlainText, SizeMiB } from './notation.ts'
import { NotationError } from './units.ts'

export const IsolationKind = z.enum(['bubblewrap', 'account', 'none'], {
  error: 'expected bubblewrap, account or none',
})
export type IsolationKind = z.infer<typeof IsolationKind>

/** Above what systemd gives to containers, and below 2^31, which some programs take for negative. */
const UNASSIGNED_UIDS = '1879048192-2147352575'
const LOWEST_UID = 1_000

function parseUids(text: string): { first: number; last: number } {
  const [, first = 0, last = 0] = /^(\d+) *- *(\d+)$/.exec(text)?.map(Number) ?? []
  if (first < LOWEST_UID || last < first || last >= 2 ** 31) {
    throw new NotationError(`"${text}" is not a range of user ids from ${LOWEST_UID} up: write it as in 60000-60999`)
  }
  return { first, last }
}

const AbsolutePath = PlainText.refine((path) => path.startsWith('/'), 'expected a path that starts with /')
const Size = SizeMiB.refine((mebibytes) => mebibytes > 0, 'expected a size above zero')

/** `isolation` in site.yaml: its kind alone, or a section. */
export const IsolationConfig = z.preprocess(
  (value) => (typeof value === 'string' ? { kind: value } : value),
  z
    .strictObject({
      kind: IsolationKind.optional().describe('Omitted: the first of `bubblewrap` and `account` that works'),
      network: z
        .boolean()
        .optional()
        .describe(
          "Whether a sandbox shares the machine's network. Omitted: it does not. `false` also rules out `account`",
        ),
      paths: z
        .array(AbsolutePath)
        .default([])
        .describe('More folders that a sandbox may read. Tasks can connect to any socket in them'),
      scratch: AbsolutePath.default('/var/tmp').describe(
        'Where tasks work under `account`. Choose a folder that nothing cleans up',
      ),
      uids: notation(parseUids)
        .prefault(UNASSIGNED_UIDS)
        .describe('User ids for tasks. Nothing else may use them, not even another worker if the range is small'),
      maxProcesses: z.int().min(16).max(1e6).default(4_096).describe('The most processes and threads of one task'),
      /** MiB */
      memoryPerCpu: Size.optional().describe(
        "The memory limit of a task that asks for none. Omitted: the runner's memory divided by its CPUs",
      ),
      /** MiB */
      diskPerCpu: Size.optional().describe(
        "The same for disk. Omitted: the disk's size divided by the CPUs, but at most 90% of what is free",
      ),
    })
    .refine(({ kind, network }) => network !== false || kind === undefined || kind === 'bubblewrap', {
      path: ['network'],
      error: 'only `kind: bubblewrap` can cut a task off from the network',
    }),
)
export type IsolationConfig = z.infer<typeof IsolationConfig>

/** What a worker is told with each task that is not the owner's. */
export const IsolationTerms = z.object({
  /** Absent where none works. */
  kind: IsolationKind.optional(),
  network: z.boolean().optional(),
  paths: z.array(z.string()),
  /** Secrets that might lie among the system's folders or in `paths`. */
  hidden: z.array(z.string()),
  scratch: z.string(),
  uids: z.object({ first: z.int(), last: z.int() }),
  maxProcesses: z.int(),
  /** MiB, for a task that names no amount. Absent: its CPUs' share of the machine. */
  memoryPerCpu: z.number().optional(),
  diskPerCpu: z.number().optional(),
})
export type IsolationTerms = z.infer<typeof IsolationTerms>
