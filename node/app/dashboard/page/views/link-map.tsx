/** This site among the others. A node knows only its own links, so those between the others are not drawn. */
import type { JSX } from 'preact'
import type { Result } from '../../../../../protocols/rpc.ts'
import { many, shortened } from '../format.ts'

export type Peer = Pick<Result<'peer.list'>['peers'][number], 'id' | 'name' | 'connected' | 'via' | 'addresses'>

/** The linked ones come first. The table below the map has all. */
const PEERS_DRAWN = 14
const NAME_LENGTH = 14
/** In percent of the map. */
const CENTRE = { x: 50, y: 50 }
const RADIUS = { x: 36, y: 36 }

export function LinkMap({ self, peers }: { self: string; peers: Peer[] }): JSX.Element {
  // A relayed site stands next to its relay.
  const placeOf = ({ name, via }: Peer): string => (via ? `${via} ${name}` : name)
  const ring = peers
    .toSorted((a, b) => Number(b.connected) - Number(a.connected))
    .slice(0, PEERS_DRAWN)
    .sort((a, b) => placeOf(a).localeCompare(placeOf(b), 'en', { numeric: true }))
    .map((peer, at, { length }) => {
      // No link runs straight down, through this site's name, and none between two peers runs through its dot.
      const places = length === 2 && peers.some(({ via }) => via) ? 4 : length
      const angle = Math.PI * (1 + (2 * at + (places % 4 === 0 ? 1 : 0)) / places)
      return { ...peer, x: CENTRE.x + RADIUS.x * Math.cos(angle), y: CENTRE.y + RADIUS.y * Math.sin(angle) }
    })
  const linked = ring.filter((peer) => peer.connected)
  return (
    <>
      <svg
        class="map"
        height={ring.length > 6 ? 340 : ring.length > 2 || ring.some(({ via }) => via) ? 240 : 100}
        role="img"
        aria-label={`${self} and its ${many(linked.length, 'link')}`}
      >
        {linked.map(({ id, via, x, y }) => {
          const from = ring.find(({ name }) => name === via) ?? CENTRE
          return (
            <line
              key={id}
              class={via ? 'relayed' : undefined}
              x1={`${from.x}%`}
              y1={`${from.y}%`}
              x2={`${x}%`}
              y2={`${y}%`}
            />
          )
        })}
        {ring.map(({ id, name, connected, via, x, y }) => (
          <Dot key={id} name={name} x={x} y={y} tone={connected ? (via ? 'queued' : 'succeeded') : 'pending'} />
        ))}
        <Dot name={self} {...CENTRE} tone="running" />
      </svg>
      {peers.length > ring.length && (
        <footer>{many(peers.length - ring.length, 'more site')} in the table below</footer>
      )}
    </>
  )
}

function Dot({ name, x, y, tone }: { name: string; x: number; y: number; tone: string }): JSX.Element {
  return (
    <g class={tone}>
      <title>{name}</title>
      <circle cx={`${x}%`} cy={`${y}%`} r={8} />
      <text class="site" x={`${x}%`} y={`${y}%`} dy={Math.round(y) < CENTRE.y ? -16 : 25}>
        {shortened(name, NAME_LENGTH)}
      </text>
    </g>
  )
}
