/** `peerbatch audit` */
import type { AuditEntry } from '../../../../protocols/rpc/usage.ts'
import { type ClientOptions, connect } from '../connect.ts'
import type { SelectionOptions } from '../moment.ts'
import { localTime } from '../output.ts'
import { pagesOf, printPagesAsJson, printPagesAsTable } from '../pages.ts'

export async function run(options: ClientOptions & SelectionOptions & { action?: string }): Promise<void> {
  const { since, until, site, user, action } = options
  const client = connect(options)
  const pages = pagesOf((page) => client.call('audit.list', { since, until, site, user, action, ...page }))
  if (options.json) return printPagesAsJson('entries', pages)
  await printPagesAsTable('entries', pages, ['TIME', 'SITE', 'USER', 'ACTION', 'DETAILS'], (entry: AuditEntry) => [
    localTime(entry.at),
    entry.site,
    entry.user,
    entry.action,
    Object.entries(entry.details)
      .map(([name, value]) => `${name}=${JSON.stringify(value)}`)
      .join(' '),
  ])
}
