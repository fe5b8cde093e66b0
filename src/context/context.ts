/** What the home and the host share within one site. */
import type { Member } from '../../protocols/ids.ts'
import { Agenda, type Timer } from '../model/collections/agenda.ts'
import { Effects } from '../model/effects.ts'
import type { Random } from '../model/random.ts'
import { Neighbours } from './neighbours.ts'
import type { Settings } from './settings.ts'

export class Context {
  readonly self: Member
  readonly settings: Settings
  readonly random: Random
  readonly agenda = new Agenda()
  readonly neighbours: Neighbours
  effects = new Effects()
  nowMs: number

  constructor(self: Member, settings: Settings, random: Random, nowMs: number) {
    this.self = self
    this.settings = settings
    this.random = random
    this.neighbours = new Neighbours(self.id, settings.bytesPerMs)
    this.nowMs = nowMs
  }

  /** Unique across restarts, and safe as a folder's name or a client token. It begins in hex, and so never as a pilot's id does. */
  newId(): string {
    return `${Math.floor(this.nowMs).toString(16)}${this.random.below(2 ** 52).toString(36)}`
  }

  after(delayMs: number, action: () => void): Timer {
    return this.agenda.at(this.nowMs + delayMs, action)
  }
}
