/** The stand-in as a process of its own: `main.js DIR PORT`. A signal ends it, after all of its instances. */
import { once } from 'node:events'
import { catchInterruption } from '../interruption.ts'
import { startEc2StandIn } from './stand-in.ts'

const [dir, port] = process.argv.slice(2)
const interrupted = catchInterruption()
const standIn = await startEc2StandIn({ dir, port: Number(port) })
process.send?.('serving', () => {})
if (!interrupted.aborted) await once(interrupted, 'abort')
await standIn.stop()
