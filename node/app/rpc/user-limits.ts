/** What one user may ask of the node at once, and in a second, so that a runaway script leaves it to the others. */
import { LIMITS } from '../../../protocols/limits.ts'
import { RPC_ERROR, RpcError } from '../../../protocols/rpc-errors.ts'
import { formatSize } from '../../../protocols/units.ts'
import { OWNER } from '../../../protocols/users.ts'

/** A user who has been quiet may use this many seconds' calls at once. */
const BURST_SECONDS = 2

interface Use {
  calls: number
  bytes: number
  /** When the calls so far would have been finished, had they come at the permitted rate. */
  virtualTimeMs: number
}

/** One request's part of its user's allowance. What would pass a limit throws, and takes nothing. */
export class Share {
  readonly #user: string
  readonly #use: Use
  #calls = 0
  #bytes = 0

  constructor(user: string, use: Use) {
    this.#user = user
    this.#use = use
  }

  takeCalls(count: number, nowMs = performance.now()): void {
    if (this.#user === OWNER) return
    const use = this.#use
    const virtualTimeMs = Math.max(use.virtualTimeMs, nowMs) + (1000 * count) / LIMITS.callsPerSecond
    if (use.calls + count > LIMITS.openCalls) throw busy(`have ${LIMITS.openCalls} calls in progress`)
    if (virtualTimeMs > nowMs + 1000 * BURST_SECONDS) throw busy(`make ${LIMITS.callsPerSecond} calls a second`)
    use.virtualTimeMs = virtualTimeMs
    use.calls += count
    this.#calls += count
  }

  takeBytes(count: number): void {
    if (this.#use.bytes + count > LIMITS.openRequestBytes) {
      throw busy(`have ${formatSize(LIMITS.openRequestBytes)} of requests in progress`)
    }
    this.#use.bytes += count
    this.#bytes += count
  }

  giveBack(): void {
    this.#use.calls -= this.#calls
    this.#use.bytes -= this.#bytes
    this.#calls = this.#bytes = 0
  }
}

export class UserLimits {
  readonly #uses = new Map<string, Use>()

  shareFor(user: string): Share {
    const use = this.#uses.get(user) ?? { calls: 0, bytes: 0, virtualTimeMs: 0 }
    this.#uses.set(user, use)
    return new Share(user, use)
  }
}

function busy(limit: string): RpcError {
  return new RpcError(RPC_ERROR.busy, `a user may ${limit}: nothing was done, so wait a moment and send it again`)
}
