// What the band says: the HUD's Claude row, worked out from the session's own figures.

import type { SessionRateLimit, SessionUsage } from 'claude-code'

export type Figure = { label?: string; value: string; color?: 'green' | 'yellow' | 'red'; resetsIn?: string }

export const LEAD = 'c '
export const SEPARATOR = ' · '

const WINDOWS: Record<string, string> = { five_hour: '5h', seven_day: '1w', spend_limit: 'spend' }

/** The figures that fit: the cost gives way first, then reset times, then figures from the right. */
export function figures(usage: SessionUsage, now: number, columns: number): Figure[] {
  const shares = [...usage.rateLimits.flatMap(limit => limitWindow(limit, now)), ...share('ctx', usage.context.percent)]
  const cost = usage.cost?.usd ? [{ value: `$${usage.cost.usd.toFixed(2)}` }] : []
  const brief = shares.map(figure => ({ ...figure, resetsIn: undefined }))
  const rows = [[...shares, ...cost], shares, ...brief.map((_, dropped) => brief.slice(0, brief.length - dropped))]
  return rows.find(row => width(row) <= columns) ?? []
}

function limitWindow({ kind, percentUsed, resetsAt }: SessionRateLimit, now: number): Figure[] {
  const label = WINDOWS[kind]
  const left = Date.parse(resetsAt ?? '') - now
  // An idle session keeps its last reading, which means nothing once the window has reset.
  if (!label || left <= 0) return []
  return share(label, percentUsed, Number.isNaN(left) ? undefined : duration(left))
}

function share(label: string, percent = NaN, resetsIn?: string): Figure[] {
  if (!Number.isFinite(percent)) return []
  const whole = Math.floor(percent)
  return [{ label, value: `${whole}%`, color: whole >= 80 ? 'red' : whole >= 50 ? 'yellow' : 'green', resetsIn }]
}

function duration(ms: number): string {
  const minutes = Math.floor(ms / 60_000)
  const hours = Math.floor(minutes / 60)
  const padded = (count: number) => String(count).padStart(2, '0')
  if (minutes === 0) return '<1m'
  if (hours >= 24) return `${Math.floor(hours / 24)}d${padded(hours % 24)}h`
  return hours ? `${hours}h${padded(minutes % 60)}m` : `${minutes}m`
}

function width(row: Figure[]): number {
  const texts = row.map(({ label, value, resetsIn }) => [label, value, resetsIn].filter(Boolean).join(' '))
  return LEAD.length + texts.join(SEPARATOR).length
}
