import type { KeyboardEvent } from "react";

export interface Tab<Id> {
  id: Id;
  label: string;
  mark?: "used" | "error";
}

interface Props<Id> {
  label: string;
  tabs: readonly Tab<Id>[];
  current: Id;
  onChange: (id: Id) => void;
}

export function Tabs<Id extends string>({ label, tabs, current, onChange }: Props<Id>) {
  const onKeyDown = (event: KeyboardEvent) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const next = (tabs.findIndex((tab) => tab.id === current) + step + tabs.length) % tabs.length;
    event.currentTarget.querySelectorAll("button")[next]?.focus();
    onChange(tabs[next]?.id ?? current);
  };

  return (
    <div role="tablist" aria-label={label} onKeyDown={onKeyDown}>
      {tabs.map((tab) => (
        <button
          key={tab.id}
          type="button"
          role="tab"
          aria-selected={tab.id === current}
          tabIndex={tab.id === current ? 0 : -1}
          onClick={() => onChange(tab.id)}
        >
          {tab.label}
          {tab.mark && <i className={`dot ${tab.mark}`} />}
        </button>
      ))}
    </div>
  );
}
