--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: semel_claim(bigint, text, bytea, bigint, bigint, bigint, bigint, text, text, text, text, bytea); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.semel_claim(lock_key bigint, idle_limit text, id bytea, token bigint, state bigint, until bigint, updated bigint, namespace text, route text, reason text, key text, data bytea) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET lock_timeout TO '0'
    AS $$
BEGIN
    PERFORM set_config('idle_in_transaction_session_timeout', idle_limit, true);
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    -- Without the lock, the insert would wait for the transaction that has the key.
    IF NOT pg_try_advisory_xact_lock(lock_key) THEN
        RETURN false;
    END IF;
    INSERT INTO semel_records (id, token, state, until, updated, namespace, route, reason, key, data)
    VALUES (id, token, state, until, updated, namespace, route, reason, key, data) ON CONFLICT DO NOTHING;
    RETURN FOUND;
END $$;


--
-- Name: semel_count(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.semel_count() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    IF TG_OP <> 'INSERT' THEN
        IF EXISTS (SELECT FROM removed WHERE state >= 4) THEN
            INSERT INTO semel_tally_changes
            SELECT updated - updated % 900000, namespace, route, state, reason, -count(*)
            FROM removed WHERE state >= 4 GROUP BY 1, 2, 3, 4, 5;
        END IF;
    END IF;
    IF TG_OP <> 'DELETE' THEN
        INSERT INTO semel_tally_changes
        SELECT updated - updated % 900000, namespace, route, state, reason, count(*)
        FROM added WHERE state >= 4 GROUP BY 1, 2, 3, 4, 5;
    END IF;
    RETURN NULL;
END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: semel_records; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.semel_records (
    seq bigint NOT NULL,
    token bigint NOT NULL,
    until bigint NOT NULL,
    updated bigint NOT NULL,
    state smallint NOT NULL,
    id bytea NOT NULL,
    namespace text NOT NULL COLLATE pg_catalog."C",
    route text NOT NULL COLLATE pg_catalog."C",
    reason text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    data bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.05');


--
-- Name: semel_swap(text, bytea[], bigint[], bigint[], bigint[], bigint[], bigint[], text[], text[], text[], text[], bytea[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.semel_swap(lock_wait text, ids bytea[], olds bigint[], tokens bigint[], states bigint[], untils bigint[], updateds bigint[], namespaces text[], routes text[], reasons text[], keys text[], datas bytea[]) RETURNS TABLE(place bigint, stored public.semel_records)
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET lock_timeout TO '0'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
DECLARE
    inserted bigint[] := '{}';
    made     bigint[] := '{}';
BEGIN
    PERFORM set_config('lock_timeout', lock_wait, true);
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;

    IF 0 = ANY (olds) THEN
        WITH changed AS (
            INSERT INTO semel_records (id, token, state, until, updated, namespace, route, reason, key, data)
            SELECT id, token, state, until, updated, namespace, route, reason, key, data
            FROM unnest(ids, olds, tokens, states, untils, updateds, namespaces, routes, reasons, keys, datas)
                AS s (id, old, token, state, until, updated, namespace, route, reason, key, data)
            WHERE s.old = 0
            ON CONFLICT (id) DO NOTHING RETURNING id, token)
        SELECT array_agg((SELECT n FROM unnest(array_positions(tokens, token)) n WHERE ids[n] = id AND olds[n] = 0 LIMIT 1))
        INTO inserted FROM changed;
    END IF;
    IF 0 <> ANY (olds) THEN
        WITH changed AS (
            UPDATE semel_records r
            SET token = s.token, state = s.state, until = s.until, updated = s.updated,
                route = s.route, reason = s.reason, key = s.key, data = s.data
            FROM unnest(ids, olds, tokens, states, untils, updateds, routes, reasons, keys, datas)
                WITH ORDINALITY AS s (id, old, token, state, until, updated, route, reason, key, data, n)
            WHERE s.old <> 0 AND s.state <> 0 AND r.id = s.id AND r.token = s.old RETURNING s.n)
        SELECT array_agg(n) INTO made FROM changed;
    END IF;
    IF 0 = ANY (states) THEN
        WITH changed AS (
            DELETE FROM semel_records r USING unnest(ids, olds, states) WITH ORDINALITY AS s (id, old, state, n)
            WHERE s.state = 0 AND r.id = s.id AND r.token = s.old RETURNING s.n)
        SELECT made || array_agg(n) INTO made FROM changed;
    END IF;

    made := coalesce(inserted || made, '{}');
    IF cardinality(made) < cardinality(ids) THEN
        RETURN QUERY SELECT s.n, r FROM unnest(ids) WITH ORDINALITY AS s (id, n)
            LEFT JOIN semel_records r ON r.id = s.id WHERE s.n <> ALL (made);
    END IF;
END $$;


--
-- Name: semel_sweep(bigint, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.semel_sweep(cutoff bigint, most bigint) RETURNS bigint
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET jit TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $_$
DECLARE
    swept  bigint := 0;
    doomed tid[];
BEGIN
    doomed := ARRAY(SELECT ctid FROM semel_records WHERE state >= 4 AND until > 0 AND until <= cutoff
        ORDER BY until LIMIT most FOR UPDATE SKIP LOCKED);
    IF cardinality(doomed) > 0 THEN
        EXECUTE 'DELETE FROM semel_records WHERE ctid = ANY ($1)' USING doomed;
        GET DIAGNOSTICS swept = ROW_COUNT;
    END IF;

    IF pg_try_advisory_xact_lock('semel_tally'::regclass::oid::int, 0) THEN
        WITH changes AS (DELETE FROM semel_tally_changes RETURNING *), folded AS (
            INSERT INTO semel_tally AS t
            SELECT period, namespace, route, state, reason, sum(count) FROM changes GROUP BY 1, 2, 3, 4, 5
            ON CONFLICT (period, namespace, route, state, reason) DO UPDATE SET count = t.count + excluded.count
            RETURNING ctid, count)
        SELECT ARRAY(SELECT ctid FROM folded WHERE count = 0) INTO doomed;
        DELETE FROM semel_tally WHERE ctid = ANY (doomed);
    END IF;
    RETURN swept;
END $_$;


--
-- Name: semel_update(bigint, bytea, bigint, bigint, bigint, bigint, text, text, text, bytea); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.semel_update(old_token bigint, id bytea, token bigint, state bigint, until bigint, updated bigint, route text, reason text, key text, data bytea) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET lock_timeout TO '0'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    AS $$
#variable_conflict use_variable
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    UPDATE semel_records r
    SET token = token, state = state, until = until, updated = updated,
        route = route, reason = reason, key = key, data = data
    WHERE r.id = id AND r.token = old_token;
    RETURN FOUND;
END $$;


--
-- Name: semel_cursors; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.semel_cursors (
    name text NOT NULL COLLATE pg_catalog."C",
    token bigint NOT NULL,
    value bytea
);


--
-- Name: semel_migrations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.semel_migrations (
    version_id integer NOT NULL,
    applied timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: semel_records_seq_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.semel_records ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.semel_records_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: semel_tally; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.semel_tally (
    period bigint NOT NULL,
    namespace text NOT NULL COLLATE pg_catalog."C",
    route text NOT NULL COLLATE pg_catalog."C",
    state smallint NOT NULL,
    reason text NOT NULL COLLATE pg_catalog."C",
    count bigint NOT NULL
);


--
-- Name: semel_tally_changes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.semel_tally_changes (
    period bigint NOT NULL,
    namespace text NOT NULL COLLATE pg_catalog."C",
    route text NOT NULL COLLATE pg_catalog."C",
    state smallint NOT NULL,
    reason text NOT NULL COLLATE pg_catalog."C",
    count bigint NOT NULL
)
WITH (vacuum_truncate='false');

ALTER TABLE ONLY public.semel_tally_changes REPLICA IDENTITY FULL;


--
-- Data for Name: semel_cursors; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.semel_cursors (name, token, value) FROM stdin;
feed	7	\\x706167652032
\.


--
-- Data for Name: semel_migrations; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.semel_migrations (version_id, applied) FROM stdin;
1	2026-12-31 03:29:15.508695+00
2	2026-12-31 03:29:15.508695+00
\.


--
-- Data for Name: semel_records; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.semel_records (seq, token, until, updated, state, id, namespace, route, reason, key, data) FROM stdin;
1	8463483264983933677	8105887753820	1798687753820	2	\\x26a6b53d4ddf8afeb19be3a8845c8dd5	shop	POST		running	\\xac0150daa365abf86b29cff87ccab4ba1d80820250f711b0adf221f2c317a9c2cc89ba019703505ca749a77cdda2f28910989a101b20ba05f5081b000001a2ca25065c091b000005bc826a60000a19ea600b6c504f5354202f6f72646572730ca168637573746f6d6572645a6fc3ab181982826663616c6c6572f68266746172676574f6181a64504f5354181b672f6f7264657273
2	3317218521545453193	1798687754823	1798687753823	2	\\xba6d448882f8955023ebf9e0532a1655	shop	POST		crashed	\\xac0150daa365abf86b29cff87ccab4ba1d80820250f711b0adf221f2c317a9c2cc89ba01970350ca54d347a9a59c4b8708ede20bee8e7405f5081b000001a2ca25065f091b000005bc826a60000a19ea600b6c504f5354202f6f72646572730ca168637573746f6d6572645a6fc3ab181982826663616c6c6572f68266746172676574f6181a64504f5354181b672f6f7264657273
3	6207418077927139469	1798687753863	1798687753863	1	\\xbb297aa709084e9a63b7cb24e61d53e6	shop/billing	billing		queued	\\xae0250491054ce4f235ce1689b48735f6d22bf0620071b000001a2ca250687081b000001a2ca250687091b000005bc826a60000a19ea600b6b5055542062696c6c696e670ca1656f7264657261370e585ca7010102667175657565640363505554046f2f636861726765733f6c6976653d3105a16c436f6e74656e742d5479706581706170706c69636174696f6e2f6a736f6e064e7b2263656e7473223a313235307d07a1656f7264657261371465706c61696e157820316664363933663863326332376263396561353937333337663433373461643016766865616465723a4964656d706f74656e63792d4b657918186d66756e63233834366536303262181982826b6865616465723a486f7374f68266746172676574f6
4	8221557051582837639	8105887753860	1798687753860	6	\\x3f94ad84589e82cfacd951a37de489f7	shop	job	accepted	semel-digest:879868e3a5aafa690bfc7a8224b946e9	\\xa6015067628f367ad398e57214ffc5e3cd1a0e025016fbb616dfbc443894f39c997c98322507040a19ea600f18c81150746865206a6f62277320726573756c74
5	5631632710821839815	0	1798687753844	5	\\xedd9c9f72b52743124ef9197006cd8eb	shop	POST	address	semel-digest:2637350c865f837481267b5764713a60	\\xaa0150daa365abf86b29cff87ccab4ba1d80820250f711b0adf221f2c317a9c2cc89ba01970350940f32a9f43dbdce140c337a42ab6cde06200701081b000001a2ca250674091b000005bc826a60000b6c504f5354202f6f7264657273181982826663616c6c6572f68266746172676574f6181c686163636570746564
6	9110832553433888859	8105887753845	1798687753845	6	\\x90bdc7fcf39ce35944dd17c1b8cca93a	shop	POST	accepted	accepted	\\xac0150daa365abf86b29cff87ccab4ba1d80820250f711b0adf221f2c317a9c2cc89ba01970350940f32a9f43dbdce140c337a42ab6cde07020a19ea600b6c504f5354202f6f72646572730ca168637573746f6d6572645a6fc3ab0f18c811583c687474703a2f2f6578616d706c652e636f6d2f5f73656d656c2f726573756c74732f46525358485844484c4b4e4e4a4245433635473344553632344a181982826663616c6c6572f68266746172676574f6181a64504f5354181b672f6f7264657273
7	1370718964680521665	8105887753841	1798687753841	4	\\x52acde4b0461a4488940adff65f3ee07	shop		cancelled	cancelled	\\xa401509d227c53a46d600ffce04ffc3c99626e0620081b000001a2ca250671091b000005bc826a6000
8	1590560997878060543	8105887753839	1798687753835	6	\\x08fbc6d2a5c35c0ca99437de5170f224	shop	POST	possible-duplicate	flagged	\\xae0150daa365abf86b29cff87ccab4ba1d80820250f711b0adf221f2c317a9c2cc89ba019703500c0159150216f78dfe294a6e253b23a0070109230a19ea600b6c504f5354202f6f72646572730ca168637573746f6d6572645a6fc3ab0d82a4011b000001a2ca2506680263616e6e036b6e6f742d6170706c696564051b78bcdb47f03b34b3a4011b000001a2ca25066f0263626f6203676170706c69656406f50f18c9181982826663616c6c6572f68266746172676574f6181a64504f5354181b672f6f7264657273183758f286a20107021b000001a2ca250664a60101021b000001a2ca2506650367756e6b6e6f776e046c7365727665722d6572726f72051901f806a201a276582d436f6e74656e742d547970652d4f7074696f6e7381676e6f736e6966666c436f6e74656e742d54797065817819746578742f706c61696e3b20636861727365743d7574662d3802517468652062616e6b20697320736c6f770aa30103021b000001a2ca250665046c7365727665722d6572726f72a40102021b000001a2ca25066607020901a20105021b000001a2ca25066aa50101021b000001a2ca25066b03676170706c696564046861636365707465640518c9
9	2349259952751978495	8105887753819	1798687753819	6	\\x970661c644ee5e28eb2cb02670e42384	shop	POST	accepted	done	\\xad0150daa365abf86b29cff87ccab4ba1d80820250f711b0adf221f2c317a9c2cc89ba019703501b7a3939f5c52939e1e4e26a8376889a07040a19ea600b6c504f5354202f6f72646572730ca168637573746f6d6572645a6fc3ab0f18c910a1684c6f636174696f6e81692f6f72646572732f371151746865207265706c7920746f20646f6e65181982826663616c6c6572f68266746172676574f6181a64504f5354181b672f6f7264657273
10	6810186400152211339	8105887753814	1798687753814	5	\\x09b2ca3e2288826230e09ff1de8e990d	shop	POST	settled	released	\\xae0150daa365abf86b29cff87ccab4ba1d80820250f711b0adf221f2c317a9c2cc89ba019703509349360bc69e93f9aeb210f4fab369ad07050803091b000005bc826a60000a19ea600b6c504f5354202f6f72646572730ca168637573746f6d6572645a6fc3ab0d81a5011b000001a2ca25065602686f70657261746f72036b6e6f742d6170706c6965640475636865636b6564207468652073746174656d656e74051b1d70be71bee9bba9181982826663616c6c6572f68266746172676574f6181a64504f5354181b672f6f72646572731837588083a20107021b000001a2ca250651a60101021b000001a2ca2506530367756e6b6e6f776e046c7365727665722d6572726f72051901f406a201a1684c6f636174696f6e81692f6f72646572732f370255746865207265706c7920746f2072656c6561736564a30103021b000001a2ca250653046c7365727665722d6572726f72
11	366657879026396209	8105887753806	1798687753806	6	\\x30329f103661d3b66b1f0929ab24a353	shop	POST	settled	settled	\\xaf0150daa365abf86b29cff87ccab4ba1d80820250f711b0adf221f2c317a9c2cc89ba01970350360044a7a6157f72ab454ebafe5f9772070408020a19ea600b6c504f5354202f6f72646572730ca168637573746f6d6572645a6fc3ab0d81a5011b000001a2ca25064e02686f70657261746f7203676170706c6965640475636865636b6564207468652073746174656d656e74051b4bb3e0b0125af3610f18c812f5181982826663616c6c6572f68266746172676574f6181a64504f5354181b672f6f72646572731837587f83a20107021b000001a2ca25064aa60101021b000001a2ca25064c0367756e6b6e6f776e046c7365727665722d6572726f72051901f406a201a1684c6f636174696f6e81692f6f72646572732f370254746865207265706c7920746f20736574746c6564a30103021b000001a2ca25064c046c7365727665722d6572726f72
12	8804000720378936293	0	1798687753799	3	\\xe86a014873033a8176909697546ce2c7	shop	POST	server-error	unknown	\\xb00150daa365abf86b29cff87ccab4ba1d80820250f711b0adf221f2c317a9c2cc89ba01970350f0e030b8db32564eb41a24329dbdc5d404f50704091b000005bc826a60000a19ea600b6c504f5354202f6f72646572730ca168637573746f6d6572645a6fc3ab0f1901f410a1684c6f636174696f6e81692f6f72646572732f371154746865207265706c7920746f20756e6b6e6f776e181982826663616c6c6572f68266746172676574f6181a64504f5354181b672f6f72646572731837582981a50101021b000001a2ca2506470367756e6b6e6f776e046c7365727665722d6572726f72051901f4
13	2239677576228151835	8105887753789	1798687753789	4	\\xd42054a73d832c3fa14cda86ab5a29f5	shop	POST	refused	failed	\\xaf0150daa365abf86b29cff87ccab4ba1d80820250f711b0adf221f2c317a9c2cc89ba019703502e5d2ffc4e3362e28c3c219296c0019a0708091b000005bc826a60000a19ea600b6c504f5354202f6f72646572730ca168637573746f6d6572645a6fc3ab0f1901a610a1684c6f636174696f6e81692f6f72646572732f371153746865207265706c7920746f206661696c6564181982826663616c6c6572f68266746172676574f6181a64504f5354181b672f6f72646572731837582881a50101021b000001a2ca25063d036b6e6f742d6170706c696564046772656675736564051901a6
14	3961757304049451699	0	1798687753751	3	\\xc982ab721188cf0bd48ac4db0de039f2	default	/	server-error	forwarded	\\xb00150daa365abf86b29cff87ccab4ba1d80820250b79397b8f9f8aac91678728fc343ae1d0350fb79bcc7effbe857395b50481573e5c304f5070c091a05265c000b6d504f5354202f636861726765730f1901f410a1644461746581781d5468752c2033312044656320323032362030333a32393a313320474d5414656b65796564157820613738303835643265643837646634376632323637356435333636306633343216766865616465723a4964656d706f74656e63792d4b6579181983826663616c6c6572f6826f6865616465723a582d526567696f6e50cfa126736479e39aad2cb9bfd2680a6a826674617267657450a84a53d8d454c750f25659dc95b56ba2181a64504f5354181b682f636861726765731837582981a50101021b000001a2ca2506170367756e6b6e6f776e046c7365727665722d6572726f72051901f4
\.


--
-- Data for Name: semel_tally; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.semel_tally (period, namespace, route, state, reason, count) FROM stdin;
\.


--
-- Data for Name: semel_tally_changes; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.semel_tally_changes (period, namespace, route, state, reason, count) FROM stdin;
1798686900000	shop	job	6	accepted	1
1798686900000	shop	POST	5	address	1
1798686900000	shop	POST	6	accepted	1
1798686900000	shop		4	cancelled	1
1798686900000	shop	POST	6	possible-duplicate	1
1798686900000	shop	POST	6	accepted	1
1798686900000	shop	POST	5	settled	1
1798686900000	shop	POST	6	settled	1
1798686900000	shop	POST	4	refused	1
\.


--
-- Name: semel_records_seq_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.semel_records_seq_seq', 14, true);


--
-- Name: semel_cursors semel_cursors_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.semel_cursors
    ADD CONSTRAINT semel_cursors_pkey PRIMARY KEY (name);


--
-- Name: semel_migrations semel_migrations_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.semel_migrations
    ADD CONSTRAINT semel_migrations_pkey PRIMARY KEY (version_id);


--
-- Name: semel_records semel_records_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.semel_records
    ADD CONSTRAINT semel_records_pkey PRIMARY KEY (id);


--
-- Name: semel_tally semel_tally_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.semel_tally
    ADD CONSTRAINT semel_tally_pkey PRIMARY KEY (period, namespace, route, state, reason);


--
-- Name: semel_records_expiry; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX semel_records_expiry ON public.semel_records USING btree (until) WHERE ((state >= 4) AND (until > 0));


--
-- Name: semel_records_open; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX semel_records_open ON public.semel_records USING btree (state, namespace, until) WHERE (state < 6);


--
-- Name: semel_records_seq; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX semel_records_seq ON public.semel_records USING btree (seq);


--
-- Name: semel_records semel_count_delete; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER semel_count_delete AFTER DELETE ON public.semel_records REFERENCING OLD TABLE AS removed FOR EACH STATEMENT EXECUTE FUNCTION public.semel_count();


--
-- Name: semel_records semel_count_insert; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER semel_count_insert AFTER INSERT ON public.semel_records REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION public.semel_count();


--
-- Name: semel_records semel_count_update; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER semel_count_update AFTER UPDATE ON public.semel_records REFERENCING OLD TABLE AS removed NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION public.semel_count();


--
-- PostgreSQL database dump complete
--


