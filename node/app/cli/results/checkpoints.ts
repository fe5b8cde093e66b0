/** `fetch --checkpoint`. A running task's checkpoint may be replaced, and its files deleted, while it is downloaded. */
import type { JobStatus } from '../../../../protocols/rpc/jobs.ts'
import { RPC_ERROR, RpcError } from '../../../../protocols/rpc-errors.ts'
import { counted } from '../../../../protocols/units.ts'
import type { Client } from '../../client/index.ts'
import { note } from '../output.ts'
import { type Destination, type Fetched, fetchOutputs } from './outputs.ts'

const TRIES = 5

export async function fetchCheckpoints(client: Client, job: JobStatus, destination: Destination): Promise<Fetched> {
  for (let tries = 1; ; tries++) {
    try {
      const fetched = await fetchOutputs(client, job, destination)
      const [oldest] = fetched.tasks.map(({ savedAt }) => savedAt).sort()
      note(`these are the latest checkpoints of ${counted(fetched.tasks.length, 'task')}, from ${oldest} or later`)
      return fetched
    } catch (error) {
      if (tries === TRIES || !(error instanceof RpcError && error.code === RPC_ERROR.notFound)) throw error
    }
  }
}
