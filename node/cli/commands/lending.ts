/** `peerbatch drain` and `resume` */
import { counted } from '../../../protocols/units.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { print, printJson } from '../output.ts'

export async function drain(options: ClientOptions & { now?: boolean }): Promise<void> {
  const found = await connect(options).call('site.drain', { now: options.now })
  if (options.json) return printJson(found)
  const [leaving, staying] = options.now ? [found.queued + found.running, 0] : [found.queued, found.running]
  print('lending nothing until `peerbatch resume`')
  if (leaving > 0) print(`sending home ${counted(leaving, 'guest task')}`)
  if (staying > 0) print(`${counted(staying, 'guest task')} may finish first: see \`peerbatch jobs --guests\``)
}

export async function resume(options: ClientOptions): Promise<void> {
  const result = await connect(options).call('site.resume', {})
  if (options.json) return printJson(result)
  print(result.lends ? 'lending again' : 'no longer drained, but the site lends to nobody: see `guests` in site.yaml')
}
