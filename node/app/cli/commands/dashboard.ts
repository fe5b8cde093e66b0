/** `peerbatch dashboard` */
import { Client } from '../../client/index.ts'
import { dashboardLink } from '../../dashboard/link.ts'
import { type ClientOptions, findNode } from '../connect.ts'
import { note, print, printJson } from '../output.ts'

export async function run(options: ClientOptions): Promise<void> {
  const node = findNode(options)
  const { name, user } = await new Client(node).call('site.status', {})
  const url = dashboardLink(node)
  if (options.json) return printJson({ url })
  print(url)
  note(`This link signs in to ${name} as ${user}. It holds the token, so keep it to yourself.`)
}
