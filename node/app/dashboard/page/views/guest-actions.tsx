/** What `peerbatch drain`, `resume` and `guests` do, each behind a question. */
import type { JSX } from 'preact'
import type { GuestJob } from '../../../../../protocols/rpc/usage.ts'
import { printable } from '../../../wording/text.ts'
import { many } from '../format.ts'
import { useSession } from '../session.ts'
import { Action, Check, entered, Field } from '../widgets/action.tsx'

/** A site, or one of its users. */
export interface Party {
  site: string
  user: string | null
}

export function partyName({ site, user }: Party): string {
  return printable(user === null ? site : `${site}/${user}`)
}

function EndRunning(): JSX.Element {
  return <Check name="now" label="End the running tasks too. Those without a checkpoint start afresh" />
}

export function Drain(): JSX.Element {
  const session = useSession()
  const act = (form: FormData): Promise<unknown> =>
    session.change('site.drain', { now: form.has('now'), all: form.has('all') })
  return (
    <Action name="Drain" question="Stop lending?" no="Not now" yes="Drain the site" act={act}>
      <p>
        No guest is taken until you resume. Waiting tasks go home, those that take checkpoints move, and the others
        finish.
      </p>
      <EndRunning />
      <Check name="all" label="Treat this site’s own tasks the same, and rent nothing" />
    </Action>
  )
}

export function Resume(): JSX.Element {
  const session = useSession()
  return (
    <Action
      name="Resume"
      question="End the drain?"
      no="Not now"
      yes="Resume"
      act={() => session.change('site.resume', {})}
    >
      <p>The site starts tasks again, and lends as its site.yaml allows. Bars stay.</p>
    </Action>
  )
}

export function Stop({ job }: { job: GuestJob }): JSX.Element {
  const session = useSession()
  const act = (): Promise<unknown> => session.change('guest.stop', { guestJobId: job.jobId })
  return (
    <Action
      name="Stop"
      subject={job.jobId}
      question={`Stop this job of ${partyName(job)}?`}
      no="Keep it"
      yes="Stop the job here"
      isFinal
      act={act}
    >
      <p>
        This ends its {many(job.queued + job.running, 'task')} here, and the site takes no more of them. They run
        elsewhere, or wait.
      </p>
    </Action>
  )
}

export function BarGuest({ job }: { job: GuestJob }): JSX.Element {
  const session = useSession()
  const { site, user } = job
  const act = (form: FormData): Promise<unknown> =>
    session.change('guest.bar', { site, user: form.has('site') ? undefined : user, now: form.has('now') })
  return (
    <Action
      name="Bar"
      subject={partyName(job)}
      question={`Bar ${partyName(job)}?`}
      no="Not now"
      yes="Bar"
      isFinal
      act={act}
    >
      <p>The site takes none of their tasks until you allow them. Waiting ones go home.</p>
      <Check name="site" label={`Bar every user of ${site}`} />
      <EndRunning />
    </Action>
  )
}

export function BarAnyone(): JSX.Element {
  const session = useSession()
  const act = (form: FormData): Promise<unknown> =>
    session.change('guest.bar', {
      site: entered(form, 'site') ?? '',
      user: entered(form, 'user'),
      now: form.has('now'),
    })
  return (
    <Action name="Bar a site or user" question="Whom do you want to bar?" no="Not now" yes="Bar" isFinal act={act}>
      <Field label="Site" name="site" hint="its name in the federation" isRequired />
      <Field label="User" name="user" hint="empty for all of its users" />
      <EndRunning />
    </Action>
  )
}

export function Allow({ party }: { party: Party }): JSX.Element {
  const session = useSession()
  const { site, user } = party
  const act = (): Promise<unknown> => session.change('guest.allow', { site, user: user ?? undefined })
  return (
    <Action
      name="Allow"
      subject={partyName(party)}
      question={`Allow ${partyName(party)} again?`}
      no="Not now"
      yes="Allow"
      act={act}
    >
      <p>
        This lifts every bar on {user === null ? 'the site and its users' : 'the user'}, and takes their stopped jobs
        again.
      </p>
    </Action>
  )
}
