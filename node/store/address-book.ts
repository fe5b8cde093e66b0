/** The peers' addresses, kept so that a restarted node needs no particular site to find the rest. */
import type { AddressBook } from '../net/overlay/overlay.ts'
import type { Sql } from './sql.ts'

export function storedAddressBook(sql: Sql): AddressBook {
  return {
    load: () => sql.records('SELECT record FROM peers'),
    save: (peer) => sql.run('INSERT OR REPLACE INTO peers VALUES (?, ?)', peer.id, JSON.stringify(peer)),
  }
}
