/** What the stand-in can be told to get wrong. A fault holds for `times` matching requests, or until it is cleared. */
import { z } from 'zod'

const Market = z.enum(['on-demand', 'spot'])
export type Market = z.infer<typeof Market>

const times = z.int().positive().optional()
const action = z.string().default('RunInstances')
const where = { type: z.string().optional(), zone: z.string().optional(), market: Market.optional() }

export const Fault = z.discriminatedUnion('kind', [
  /** The call takes effect, and then the connection breaks. */
  z.strictObject({ kind: z.literal('lost-reply'), action, times }),
  /** The call takes effect, and its reply waits until the faults are cleared. */
  z.strictObject({ kind: z.literal('held-reply'), action, times }),
  z.strictObject({
    kind: z.literal('error'),
    action,
    code: z.string(),
    status: z.int().min(400).max(599).default(400),
    times,
  }),
  z.strictObject({ kind: z.literal('no-capacity'), ...where, times }),
  /** From pending straight to terminated, with this code as its `StateReason`. */
  z.strictObject({
    kind: z.literal('dies-pending'),
    reason: z.string().default('Server.InternalError'),
    ...where,
    times,
  }),
  /** It runs and is billed, but its user data never does, so nothing on it will ever power it off. */
  z.strictObject({ kind: z.literal('never-boots'), ...where, times }),
])
export type Fault = z.input<typeof Fault>
type ActiveFault = z.output<typeof Fault>
export type BootFault = Extract<ActiveFault, { kind: 'dies-pending' | 'never-boots' }>

interface Call {
  action?: string
  type?: string
  zone?: string
  market?: Market
}

export class Faults {
  #active: ActiveFault[] = []
  #onCleared: (() => void)[] = []

  add(fault: Fault): void {
    this.#active.push(Fault.parse(fault))
  }

  clear(): void {
    this.#active = []
    for (const resolve of this.#onCleared.splice(0)) resolve()
  }

  cleared(): Promise<void> {
    return new Promise((resolve) => this.#onCleared.push(resolve))
  }

  /** The first fault of this kind that applies to the call. This uses up one of its `times`. */
  take<K extends ActiveFault['kind']>(kind: K, now: Call): Extract<ActiveFault, { kind: K }> | undefined {
    const applies = (fault: Call): boolean =>
      (['action', 'type', 'zone', 'market'] as const).every(
        (key) => fault[key] === undefined || fault[key] === now[key],
      )
    const fault = this.#active.find(
      (each): each is Extract<ActiveFault, { kind: K }> => each.kind === kind && each.times !== 0 && applies(each),
    )
    if (fault?.times) fault.times--
    return fault
  }
}
