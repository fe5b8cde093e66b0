/** The peers' addresses, kept so that a restarted node needs no particular site to find the rest. */
import type { SiteId } from '../../protocols/ids.ts'
import type { Sql } from './sql.ts'

export interface KnownPeer {
  id: SiteId
  name: string
  addresses: string[]
}

export interface AddressBook {
  load(): KnownPeer[]
  save(peer: KnownPeer): void
}

export function storedAddressBook(sql: Sql): AddressBook {
  return {
    load: () => sql.records('SELECT record FROM peers'),
    save: (peer) => sql.run('INSERT OR REPLACE INTO peers VALUES (?, ?)', peer.id, JSON.stringify(peer)),
  }
}
