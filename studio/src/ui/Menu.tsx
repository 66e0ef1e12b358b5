import type { LucideIcon } from "lucide-react";
import { type KeyboardEvent, useEffect, useRef } from "react";

export interface Action {
  label: string;
  icon: LucideIcon;
  run: () => void;
}

interface Props {
  x: number;
  y: number;
  actions: readonly Action[];
  onClose: () => void;
}

export function Menu({ x, y, actions, onClose }: Props) {
  const menu = useRef<HTMLDivElement>(null);
  const opener = useRef(document.activeElement);
  useEffect(() => menu.current?.querySelector("button")?.focus(), []);

  const close = () => {
    if (opener.current instanceof HTMLElement || opener.current instanceof SVGElement) opener.current.focus();
    onClose();
  };

  const onKeyDown = (event: KeyboardEvent) => {
    const items = [...(menu.current?.querySelectorAll("button") ?? [])];
    const current = items.findIndex((item) => item.matches(":focus"));
    if (event.key === "ArrowDown") items[(current + 1) % items.length]?.focus();
    else if (event.key === "ArrowUp") items.at(current - 1)?.focus();
    else if (event.key === "Escape" || event.key === "Tab") close();
    else return;
    event.preventDefault();
  };

  return (
    <div
      ref={menu}
      role="menu"
      style={{
        left: Math.min(x, innerWidth - 210),
        top: Math.min(y, innerHeight - Math.min(32 * actions.length, 260) - 16),
      }}
      onKeyDown={onKeyDown}
      onMouseDown={(event) => event.preventDefault()}
      onBlur={(event) => event.currentTarget.contains(event.relatedTarget) || onClose()}
    >
      {actions.map(({ label, icon: Icon, run }, position) => (
        <button
          key={position}
          type="button"
          role="menuitem"
          onClick={() => {
            close();
            run();
          }}
        >
          <Icon size={14} aria-hidden />
          {label}
        </button>
      ))}
    </div>
  );
}
