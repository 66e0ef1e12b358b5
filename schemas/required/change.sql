UPDATE owner SET deleted_at = CASE name WHEN 'Ann' THEN now() END;
