/** A batch job may wait for days, so its secrets lie in private files, which go with its folders when it has ended. */
import { readFile, writeFile } from 'node:fs/promises'
import type { Launch } from '../../../protocols/worker.ts'
import { errorCode } from '../../base/errors.ts'
import { quote } from '../../base/shell-words.ts'
import type { LaunchPlan } from '../../execution/launch-plan.ts'
import { valuesToMask } from '../../execution/secret-mask.ts'
import type { JobFolder } from './job-folder.ts'

/** Takes them out of the plan, so that no script holds them. */
export async function setSecretsAside(launch: Launch, plan: LaunchPlan, folder: JobFolder): Promise<void> {
  if (!launch.secrets) return
  const { names } = launch.secrets
  const lines = names.map((name) => `command export ${quote(`${name}=${plan.env[name]}`)}\n`)
  for (const name of names) delete plan.env[name]
  await writeFile(folder.secrets, lines.join(''), { flush: true, mode: 0o600 })
  await writeFile(folder.masked, JSON.stringify(valuesToMask(launch)), { flush: true, mode: 0o600 })
}

export async function readMasked({ masked }: JobFolder): Promise<string[]> {
  try {
    return JSON.parse(await readFile(masked, 'utf8'))
  } catch (error) {
    if (errorCode(error) === 'ENOENT') return []
    throw error
  }
}
