import { X } from "lucide-react";
import { type ReactNode, useLayoutEffect, useRef } from "react";
import { IconButton } from "./Button";

interface Props {
  title: string;
  size?: "small" | "medium" | "large";
  actions?: ReactNode;
  children: ReactNode;
  onClose: () => void;
}

export function Dialog({ title, size = "small", actions, children, onClose }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    // Closing it, and not only removing it, gives the focus back to where it was.
    return () => element?.close();
  }, []);

  return (
    <dialog ref={dialog} className={size} aria-label={title} onClose={onClose}>
      <h2>{title}</h2>
      <div className="dialog-body">{children}</div>
      {actions && <footer>{actions}</footer>}
      <IconButton icon={X} label="Close" onClick={onClose} />
    </dialog>
  );
}
