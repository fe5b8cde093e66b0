/** `peerbatch restore` */
import '../../../base/polyfill.ts'
import { counted } from '../../../../protocols/units.ts'
import { siteFolder } from '../../../base/site-folder.ts'
import { DECISIONS_LOST } from '../../../site/decision-recovery.ts'
import { restore } from '../../../site/restore.ts'
import { note, print, printJson } from '../output.ts'

export async function run(options: { dir: string; from: string; json?: boolean }): Promise<void> {
  const restored = await restore(siteFolder(options.dir), siteFolder(options.from))
  if (options.json) printJson(restored)
  else print(`restored ${counted(restored.jobs, 'job')} and ${counted(restored.files, 'file')} to ${restored.dir}`)
  note(
    restored.decisionsKept
      ? 'Spending, users, members, stops and bars are as they last were, not as in the backup.'
      : `${DECISIONS_LOST} Nothing is rented until \`peerbatch cloud resume\`.`,
  )
}
