/** What surrounds every view: the site's name, the menu, its warnings, and whether the node answers. */
import type { JSX } from 'preact'
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks'
import type { Result } from '../../../../protocols/rpc.ts'
import { type Address, linkTo, useAddress } from './address.ts'
import { sentence, shortTime } from './format.ts'
import { useOutdatedAt } from './outdated.ts'
import { useLive } from './polling.ts'
import { useSession } from './session.ts'
import { Cloud } from './views/cloud.tsx'
import { Federation } from './views/federation.tsx'
import { Job } from './views/job.tsx'
import { Jobs } from './views/jobs.tsx'
import { Lending } from './views/lending.tsx'
import { Submit } from './views/submit.tsx'
import { Task } from './views/task.tsx'
import { Empty, Notice } from './widgets/panel.tsx'

const MENU = ['jobs', 'submit', 'federation', 'lending', 'cloud']
const STATUS_EVERY_MS = 2_000

/** The `remark` stands above the first view. */
export function Shell({ remark }: { remark?: string }): JSX.Element {
  const session = useSession()
  const address = useAddress()
  const { data: site, refusal, isSilent } = useLive('site.status', {}, STATUS_EVERY_MS)
  const outdatedAt = useOutdatedAt()
  const [section = 'jobs', jobId] = address.path
  const place = address.path.join('/')

  useEffect(() => {
    document.title = [jobId ?? sentence(section), site?.name, 'peerbatch'].filter(Boolean).join(' · ')
  }, [section, jobId, site?.name])

  // As on a new page, the keyboard and a screen reader go on from the top of the new view.
  const main = useRef<HTMLElement>(null)
  const shown = useRef(place)
  const firstPlace = useRef(place).current
  useLayoutEffect(() => {
    if (shown.current === place) return
    shown.current = place
    main.current?.focus({ preventScroll: true })
    scrollTo(0, 0)
  }, [place])

  return (
    <>
      <header class="top">
        <a class="brand" href={linkTo(['jobs'])}>
          <img src="icon.svg" alt="peerbatch" /> {site?.name}
        </a>
        <nav aria-label="Views">
          {MENU.filter((name) => name !== 'submit' || !site?.readOnly).map((name) => (
            <a key={name} href={linkTo([name])} aria-current={name === section ? 'page' : undefined}>
              {sentence(name)}
            </a>
          ))}
        </nav>
        <span class="quiet user">
          {site?.user}
          {site?.readOnly && ' (read-only)'}
        </span>
        <button type="button" class="plain" onClick={() => session.signOut()}>
          Sign out
        </button>
      </header>
      <main ref={main} tabIndex={-1} class={isSilent ? 'stale' : undefined}>
        {isSilent && <Notice tone="bad" text="The node does not answer, so this may be out of date. Trying again…" />}
        {outdatedAt && !isSilent && (
          <Notice tone="late" text={`The node is slow to answer. Some figures are from ${shortTime(outdatedAt)}.`} />
        )}
        {remark && place === firstPlace && <Notice tone="warning" text={remark} />}
        {refusal && <Notice tone="bad" text={refusal} />}
        {site?.warnings.map((warning) => (
          <Notice key={warning} tone="warning" label="Site" text={warning} />
        ))}
        {site && <View key={place} address={address} site={site} />}
      </main>
    </>
  )
}

function View({ address: { path, query }, site }: { address: Address; site: Result<'site.status'> }): JSX.Element {
  const [section = 'jobs', jobId, tab, index] = path
  if (section === 'jobs' && jobId && index) return <Task jobId={jobId} index={Number(index)} query={query} />
  if (section === 'jobs' && jobId) return <Job jobId={jobId} tab={tab} viewer={site} query={query} />
  if (section === 'jobs') return <Jobs readOnly={site.readOnly} query={query} />
  if (section === 'submit' && site.readOnly) return <Empty>Your token only reads, so it cannot submit a job.</Empty>
  if (section === 'submit') return <Submit user={site.user} query={query} />
  if (section === 'federation') return <Federation site={site} />
  if (section === 'lending') return <Lending user={site.user} query={query} />
  if (section === 'cloud') return <Cloud user={site.user} />
  return <Empty>There is no such view.</Empty>
}
