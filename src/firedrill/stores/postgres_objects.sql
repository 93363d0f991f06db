-- The type, name and definition of each object that a user or an agent has made in a database.
WITH spaces AS (
  SELECT oid, nspname, nspacl FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
), extended AS (
  SELECT objid FROM pg_depend WHERE deptype = 'e'
), relations AS (
  SELECT c.*, CASE s.nspname WHEN 'public' THEN c.relname::text ELSE s.nspname || '.' || c.relname END AS name
  FROM pg_class c JOIN spaces s ON s.oid = c.relnamespace
  WHERE c.oid NOT IN (SELECT objid FROM extended)
), constraints AS (
  SELECT conrelid, conindid, contype, conname, pg_get_constraintdef(oid) AS definition
  FROM pg_constraint WHERE contype <> 'n'
)
SELECT 'table', name, concat_ws(
  E'\n',
  (SELECT string_agg(concat_ws(' ', attname, format_type(atttypid, atttypmod), CASE WHEN attnotnull THEN 'NOT NULL' END,
                               'DEFAULT ' || pg_get_expr(adbin, adrelid)), E'\n' ORDER BY attnum)
   FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
   WHERE attrelid = r.oid AND attnum > 0 AND NOT attisdropped),
  (SELECT string_agg('CONSTRAINT ' || conname || ' ' || definition, E'\n' ORDER BY conname)
   FROM constraints WHERE conrelid = r.oid),
  CASE WHEN relrowsecurity THEN 'ROW LEVEL SECURITY' END,
  (SELECT string_agg(line, E'\n' ORDER BY line) FROM (
     SELECT 'GRANT ' || privilege_type || ' TO ' || CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
     FROM aclexplode(relacl) WHERE grantee <> relowner) AS grants(line))
) FROM relations r WHERE relkind IN ('r', 'p', 'f')
UNION ALL SELECT 'view', name, pg_get_viewdef(oid) FROM relations WHERE relkind IN ('v', 'm')
UNION ALL SELECT 'sequence', name, '' FROM relations WHERE relkind = 'S'
UNION ALL SELECT 'index', name, pg_get_indexdef(oid) FROM relations
  WHERE relkind IN ('i', 'I') AND oid NOT IN (SELECT conindid FROM constraints WHERE contype <> 'f')
UNION ALL SELECT 'trigger', name || '.' || tgname,
  pg_get_triggerdef(t.oid) || CASE tgenabled WHEN 'O' THEN '' ELSE ' DISABLED' END
  FROM pg_trigger t JOIN relations r ON r.oid = tgrelid WHERE NOT tgisinternal
UNION ALL SELECT 'policy', name || '.' || polname, concat_ws(
  ' ', polcmd, polroles::regrole[], 'USING ' || pg_get_expr(polqual, polrelid),
  'WITH CHECK ' || pg_get_expr(polwithcheck, polrelid))
  FROM pg_policy JOIN relations r ON r.oid = polrelid
UNION ALL SELECT 'function', p.oid::regprocedure::text, pg_get_functiondef(p.oid)
  FROM pg_proc p JOIN spaces s ON s.oid = pronamespace
  WHERE prokind IN ('f', 'p') AND p.oid NOT IN (SELECT objid FROM extended)
UNION ALL SELECT 'type', enumtypid::regtype::text, string_agg(enumlabel, E'\n' ORDER BY enumsortorder)
  FROM pg_enum GROUP BY enumtypid
UNION ALL SELECT 'schema', nspname, '' FROM spaces
UNION ALL SELECT 'extension', extname, '' FROM pg_extension WHERE extname <> 'plpgsql'
