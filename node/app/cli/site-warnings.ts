/** Shows what is wrong with the site to those who came to look at something else. */
import type { Client } from '../client/index.ts'
import { note } from './output.ts'

/** The command has done its own work, so failing at this is no failure of it. */
export async function noteSiteWarnings(client: Client): Promise<void> {
  const status = await client.call('site.status', {}).catch(() => undefined)
  for (const warning of status?.warnings ?? []) note(`warning: site ${status?.name}: ${warning}`)
}
