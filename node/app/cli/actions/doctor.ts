/** `peerbatch doctor` */
import { counted } from '../../../../protocols/units.ts'
import type { Check } from '../../../base/check.ts'
import { ActionError } from '../../../base/errors.ts'
import { siteFolder } from '../../../base/site-folder.ts'
import { checkSite } from '../../doctor/site-checks.ts'
import { print, printJson } from '../output.ts'

export async function run(options: { dir: string; json?: boolean }): Promise<void> {
  const checks: Check[] = []
  for await (const check of checkSite(siteFolder(options.dir))) {
    checks.push(check)
    if (!options.json) print(`${check.status.padEnd(7)}  ${check.name.padEnd(11)}  ${check.message}`)
  }
  const failures = checks.filter(({ status }) => status === 'failed').length
  if (options.json) printJson({ ok: failures === 0, checks })
  if (failures > 0) throw new ActionError(`${counted(failures, 'check')} failed`)
}
