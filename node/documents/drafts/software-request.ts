/** A job's software and image as its user wrote them. */
import type { Image, Software } from '../../../protocols/software.ts'

export interface Written<T> {
  value: T
  /** What a relative path starts from. */
  folder: string
  /** The flag, or the line of a file. */
  place: string
}

/** What is not text was packed already, as in the spec that a dry run prints. */
export interface SoftwareRequest {
  /** Absent for the whole job. */
  step?: string
  software?: Written<(string | Software)[]>
  /** The software is what is active in the submitting shell. */
  isDefault?: boolean
  image?: Written<string | Image>
}
