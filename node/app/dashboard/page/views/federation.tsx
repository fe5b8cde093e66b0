/** This site, the other members, and how it is linked to them. */
import type { JSX } from 'preact'
import type { Result } from '../../../../../protocols/rpc.ts'
import { formatBandwidth, formatSize } from '../../../../../protocols/units.ts'
import { many, whole } from '../format.ts'
import { useLive } from '../polling.ts'
import { Time } from '../widgets/events.tsx'
import { Name } from '../widgets/name.tsx'
import { Awaited, Empty, Figure, Panel } from '../widgets/panel.tsx'
import { Badge } from '../widgets/states.tsx'
import { type Column, Table } from '../widgets/table.tsx'
import { LinkMap, type Peer } from './link-map.tsx'
import { SiteTransfers } from './transfers.tsx'

type Row = Result<'member.list'>['members'][number] & { peer?: Result<'peer.list'>['peers'][number]; isSelf: boolean }

const EVERY_MS = 2_000

const COLUMNS: Column<Row>[] = [
  { title: 'Site', kind: 'name', cell: ({ name }) => name },
  { title: 'Link', cell: linkOf },
  { title: 'Round trip', kind: 'number', isOptional: true, cell: ({ peer }) => roundTripOf(peer?.roundTripMs) },
  { title: 'Speed to it', kind: 'number', isOptional: true, cell: ({ peer }) => speedOf(peer?.bytesPerSecondTo) },
  { title: 'Speed from it', kind: 'number', isOptional: true, cell: ({ peer }) => speedOf(peer?.bytesPerSecondFrom) },
  { title: 'Addresses', kind: 'text', isOptional: true, cell: ({ peer }) => peer && addressesOf(peer) },
]

const MEMBER_COLUMNS: Column<Row>[] = [
  { title: 'Site', kind: 'name', cell: ({ name }) => name },
  { title: 'Role', cell: ({ admin }) => (admin ? 'admin' : 'member') },
  { title: 'Admitted by', isOptional: true, cell: ({ admittedBy }) => admittedBy },
  { title: 'Expires', isOptional: true, cell: ({ expiresAt }) => expiresAt && <Time at={expiresAt} /> },
]

export function Federation({ site }: { site: Result<'site.status'> }): JSX.Element {
  const known = useLive('peer.list', {}, EVERY_MS)
  const admitted = useLive('member.list', {}, EVERY_MS)
  if (!known.data || !admitted.data) return <Awaited live={known.data ? admitted : known} />
  const { peers } = known.data
  const rows = admitted.data.members.map((member) => {
    return { ...member, peer: peers.find(({ id }) => id === member.id), isSelf: member.id === site.id }
  })
  const others = rows.filter(({ state, isSelf }) => state === 'member' && !isSelf)
  const { usedBytes, quotaBytes, freeBytes } = site.storage
  return (
    <>
      <header class="heading">
        <h1>Federation</h1>
      </header>
      <div class="figures">
        <Figure
          label="Linked to"
          value={whole(peers.filter((peer) => peer.connected).length)}
          unit={`of ${many(others.length, 'other site')}`}
        />
        <Figure
          label="Files here"
          value={formatSize(usedBytes)}
          unit={quotaBytes === null ? `${formatSize(freeBytes)} free` : `of ${formatSize(quotaBytes)}`}
        />
        <Figure label="Isolation" value={site.isolation ?? 'unavailable'} />
        <Figure label="Version" value={site.version} />
      </div>
      <Panel title={`Links of ${site.name}`}>
        {others.length > 0 ? (
          <LinkMap
            self={site.name}
            peers={others.map(({ peer, id, name }) => peer ?? { id, name, connected: false, via: null, addresses: [] })}
          />
        ) : (
          <Empty>
            This site is alone so far. To let another join:<code>peerbatch invite NAME</code>
          </Empty>
        )}
      </Panel>
      {others.length > 0 && <SiteTransfers />}
      <Panel
        title="Sites"
        note={others.length > 0 && 'A link’s speed is measured as files cross it, so it shows once enough have.'}
      >
        <Table rows={rows} columns={COLUMNS} keyOf={(row) => row.id} />
      </Panel>
      <Panel title="Membership">
        <Table rows={rows} columns={MEMBER_COLUMNS} keyOf={(row) => row.id} />
      </Panel>
    </>
  )
}

function linkOf({ state, peer, isSelf }: Row): JSX.Element {
  if (state !== 'member') return <Badge state={state === 'left' ? 'cancelled' : 'failed'} label={state} />
  if (isSelf) return <Badge state="running" label="this site" />
  if (!peer?.connected) return <Badge state="pending" label="not linked" />
  return peer.via ? (
    <Badge state="queued" label={`relayed by ${peer.via}`} />
  ) : (
    <Badge state="succeeded" label="direct" />
  )
}

function roundTripOf(ms: number | null | undefined): string | null {
  return typeof ms === 'number' ? `${ms < 1 ? '< 1' : whole(Math.round(ms))} ms` : null
}

function speedOf(bytesPerSecond: number | null | undefined): string | null {
  return bytesPerSecond ? formatBandwidth(bytesPerSecond) : null
}

function addressesOf({ addresses }: Peer): JSX.Element {
  const direct = addresses.filter((address) => !address.includes('/p2p-circuit'))
  return direct.length > 0 ? (
    <span class="id">
      <Name text={direct.join(' ')} />
    </span>
  ) : (
    <span class="quiet">it only dials out</span>
  )
}
