/** The stand-in as a process of its own: `main.js DIR`. A signal ends it, after all of its instances. */
import { once } from 'node:events'
import { catchInterruption } from '../interruption.ts'
import { DetachedStandIn } from './detached.ts'
import { startEc2StandIn } from './stand-in.ts'

const [dir = '.'] = process.argv.slice(2)
// Other accounts can read a command line, so the secret is not on it.
const { url, secret } = new DetachedStandIn(dir).entry()
const interrupted = catchInterruption()
const standIn = await startEc2StandIn({ dir, port: Number(new URL(url).port), secret })
process.send?.('serving', () => {})
if (!interrupted.aborted) await once(interrupted, 'abort')
await standIn.stop()
