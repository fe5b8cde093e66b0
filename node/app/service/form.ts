/** The dashboard's form. node/documents/forms/ reads it, and it is then submitted as any other job is. */
import type { JobId } from '../../../protocols/ids.ts'
import { countTasks } from '../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import type { FormProblem } from '../../../protocols/rpc/form.ts'
import type { CheckedParams, Result } from '../../../protocols/rpc.ts'
import { secretNames } from '../../../protocols/secret-rules.ts'
import { SecretValues } from '../../../protocols/secrets.ts'
import { formatSize } from '../../../protocols/units.ts'
import type { JobRecord } from '../../../src/model/records/home.ts'
import { ActionError, InputError } from '../../base/errors.ts'
import type { JobDraft } from '../../documents/drafts/job-draft.ts'
import { earlierJob } from '../../documents/forms/earlier-job.ts'
import { type Basis, draftOf, LONGEST_TEXT } from '../../documents/forms/form-draft.ts'
import { tableOf } from '../../documents/forms/form-flags.ts'
import { type KeptInputs, specOf } from '../../documents/forms/form-spec.ts'
import { FormError, problemsIn } from '../../documents/forms/problems.ts'
import { describeIssues } from '../../documents/issues.ts'
import { readSweep } from '../../documents/sweep-file.ts'
import { decodeText, withUnixLines } from '../../documents/text-file.ts'
import { describeSettings } from '../wording/settings.ts'
import { type AccessComponents, assertOwns, type Call, mayReachOutside } from './access.ts'
import { ForbiddenError } from './errors.ts'
import { type OfJob, recordOf, summaryOf } from './lookup.ts'
import { type FileComponents, sizeOfOwn } from './queries/output-files.ts'
import { summariesOf, topNameOf } from './queries/submitted.ts'
import { checkedSecrets } from './submission/secrets.ts'
import { remarksOnAwaitedSites, remarksOnUnknownSites, type SiteNameComponents } from './submission/site-names.ts'

export type FormComponents = AccessComponents & FileComponents & SiteNameComponents

type Request = CheckedParams<'form.submit'>

export interface Intake {
  /** Throws what `submit` would, as far as that can be known without storing or downloading anything. */
  check(spec: JobSpec, call: Call): void
  submit(request: CheckedParams<'job.submit'>, call: Call): Promise<Result<'job.submit'>>
}

export function fillForm(site: FormComponents, { jobId }: OfJob, { caller }: Call): Result<'form.fill'> {
  const { spec, inputBytes } = ownRecord(site, caller.user, jobId)
  const { fields, settings } = earlierJob(spec, site.config.defaults)
  return { fields, inputs: summariesOf(spec.inputs, inputBytes), settings: describeSettings(settings) }
}

/** Not even the owner takes over another's job, which would then run that user's unseen settings as the owner. */
function ownRecord(site: FormComponents, user: string, jobId: JobId): JobRecord {
  assertOwns(site, user, jobId)
  const { user: submitter } = summaryOf(site, jobId)
  if (submitter === user) return recordOf(site, jobId)
  throw new ForbiddenError(`job ${jobId} is ${submitter}'s, and only they can run it again: fill in an empty form`)
}

export async function submitForm(
  site: FormComponents,
  intake: Intake,
  request: Request,
  call: Call,
): Promise<Result<'form.submit'>> {
  const { fields, uploads, dryRun, idempotencyKey } = request
  const answer: Result<'form.submit'> = { problems: [], jobId: null, taskCount: 0, secrets: [], remarks: [] }
  let draft: JobDraft | undefined
  try {
    const earlier = keptOf(site, call.caller.user, request)
    const form = draftOf(fields, earlier)
    draft = form.draft
    answer.remarks = form.remarks
    const { spec, addresses } = specOf(form, uploads, earlier)
    if (earlier?.withShellOf) assertStaysPrivate(spec, earlier.withShellOf)
    answer.secrets = secretNames(spec)
    if (spec.batchScript && spec.batch && !spec.workdir && !mayReachOutside(site, call.caller.user)) {
      delete spec.batch
      answer.remarks.push('the options for the batch system are unused, as they need a Unix account of your own here')
    }
    const secrets = checkedSecrets(
      spec,
      valuesOf(answer.secrets, request.secrets),
      (names) => `secrets: give the value of ${names.join(', ')}`,
    )
    intake.check(spec, call)
    if (dryRun) {
      answer.remarks.push(...remarksOnAwaitedSites(site, spec), ...remarksOnUnknownSites(site, spec))
      return { ...answer, taskCount: countTasks(spec) }
    }
    const job = await intake.submit({ spec: { spec, addresses }, secrets, idempotencyKey }, call)
    return { ...answer, jobId: job.jobId, taskCount: job.taskCount, remarks: [...answer.remarks, ...job.remarks] }
  } catch (error) {
    return { ...answer, problems: problemsOf(error, draft) }
  }
}

interface Kept extends Basis, KeptInputs {
  /** The earlier job, if this one keeps what it got of the shell that its script was submitted from. */
  withShellOf?: JobSpec
}

function keptOf(site: FormComponents, user: string, { earlier }: Request): Kept | undefined {
  if (!earlier) return undefined
  const { spec } = ownRecord(site, user, earlier.job)
  const { settings, hasPlainScript } = earlierJob(spec, site.config.defaults)
  const without = new Set(earlier.withoutInputs)
  const kept = Object.fromEntries(Object.entries(settings).filter(([key]) => !earlier.withoutSettings.includes(key)))
  return {
    settings: kept,
    withShellOf: spec.batchScript && (kept.env || (spec.workdir && kept.batchScript)) ? spec : undefined,
    hasPlainScript,
    inputs: spec.inputs.filter((input) => !without.has(topNameOf(input))),
    array: spec.array,
    sweep: spec.sweep,
  }
}

/** A shell's variables may hold keys. They would show as a command's, and leave home with a job that no longer stays. */
function assertStaysPrivate({ workdir, batchScript }: JobSpec, earlier: JobSpec): void {
  if (batchScript && (workdir || !earlier.workdir)) return
  throw new InputError(
    `the earlier script got your shell's variables, which go only with a script${earlier.workdir ? ' that runs in a folder at this site' : ''}: ` +
      'untick Variables and Batch script among the settings that are kept',
  )
}

function valuesOf(names: string[], typed: Record<string, string>): SecretValues {
  const given = Object.entries(typed).filter(([name, value]) => names.includes(name) && value !== '')
  const values = SecretValues.safeParse(Object.fromEntries(given))
  if (values.success) return values.data
  throw new InputError(describeIssues(values.error, () => 'secrets'))
}

/** The service's own refusals name a path in the spec, and the draft knows which field gave it. */
function problemsOf(error: unknown, draft: JobDraft | undefined): FormProblem[] {
  if (error instanceof FormError) return error.problems
  if (!(error instanceof InputError || error instanceof ActionError || error instanceof ForbiddenError)) throw error
  const placed = error.message.replace(/^spec(?:\.([\w.-]+)(?:\[\d+\])?)?: /, (_whole, path = 'inputs') =>
    path === 'inputs' ? 'inputs: ' : `${draft?.placeOf(path.split('.')) ?? path}: `,
  )
  return problemsIn(placed)
}

export async function readIntoForm(
  site: FormComponents,
  { field, name, sha256 }: CheckedParams<'form.read'>,
  { caller }: Call,
): Promise<Result<'form.read'>> {
  const sizeBytes = sizeOfOwn(site, caller.user, sha256)
  if (sizeBytes > LONGEST_TEXT[field]) {
    throw new InputError(
      `${name}: a form takes ${formatSize(LONGEST_TEXT[field])} here: send it with \`peerbatch submit\``,
    )
  }
  const bytes = await site.storage.blobs.readPart(sha256, 0, sizeBytes)
  const remarks: string[] = []
  if (field === 'sweepTable') return { text: tableOf(readSweep(name, bytes, (text) => remarks.push(text))), remarks }
  const onGuess = (): number => remarks.push(`${name} is not in UTF-8, and was read as Windows-1252`)
  return { text: withUnixLines(decodeText(name, bytes, field === 'script' ? onGuess : undefined)), remarks }
}
