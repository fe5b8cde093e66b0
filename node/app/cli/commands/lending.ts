/** `peerbatch drain` and `resume` */
import type { Result } from '../../../../protocols/rpc.ts'
import { counted } from '../../../../protocols/units.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { print, printJson } from '../output.ts'

export async function drain(options: ClientOptions & { now?: boolean; all?: boolean }): Promise<void> {
  const found = await connect(options).call('site.drain', { now: options.now, all: options.all })
  if (options.json) return printJson(found)
  print(`${options.all ? 'starting' : 'lending'} nothing until \`peerbatch resume\``)
  printDepartures(found, options)
}

export function printDepartures({ queued, running }: Result<'site.drain'>, { now }: { now?: boolean }): void {
  const [leaving, staying] = now ? [queued + running, 0] : [queued, running]
  if (leaving > 0) print(`sending home ${counted(leaving, 'guest task')}`)
  if (staying > 0) print(`${counted(staying, 'guest task')} may finish first: see \`peerbatch jobs --guests\``)
}

export async function resume(options: ClientOptions): Promise<void> {
  const result = await connect(options).call('site.resume', {})
  if (options.json) return printJson(result)
  print(result.lends ? 'lending again' : 'no longer drained, but the site lends to nobody: see `guests` in site.yaml')
}
