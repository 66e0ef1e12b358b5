import type { LucideIcon } from "lucide-react";
import type { ButtonHTMLAttributes } from "react";

interface Props extends ButtonHTMLAttributes<HTMLButtonElement> {
  icon?: LucideIcon;
  look?: "plain" | "primary" | "quiet" | "danger";
}

export function Button({ icon: Icon, look = "plain", children, ...rest }: Props) {
  return (
    <button type="button" className={`button ${look}`} {...rest}>
      {Icon && <Icon size={14} aria-hidden />}
      {children}
    </button>
  );
}

export function IconButton({ label, ...rest }: Props & { label: string }) {
  return <Button className="button quiet icon" aria-label={label} title={label} {...rest} />;
}
