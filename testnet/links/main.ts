/** A testnet's slow links as a process of their own: `main.js DIR`. A signal ends it. */
import { DetachedLinks } from './detached.ts'
import { SlowLink } from './slow-link.ts'

const [dir = '.'] = process.argv.slice(2)
const { conditions = {}, ports = {} } = new DetachedLinks(dir).read() ?? {}
for (const { announced, listening } of Object.values(ports)) await SlowLink.open(listening, conditions, announced)
process.send?.('serving', () => {})
